// An atomic on a buffer's last two bytes swaps the whole word around them. That is no error unless
// it changes the other two, or unless the word is only read.
// expect: kind=out-of-bounds size=50 on=gpu modes=thorough
// variant wrong_half: kernel=store_half access=write offset=50
// variant plain_read: kernel=read_word access=read offset=50
#include "program.h"

__global__ void store_half(unsigned *word, int shift)
{
    unsigned seen = *word, expected;
    do {
        expected = seen;
        seen = atomicCAS(word, expected, (expected & ~(0xffffu << shift)) | 7u << shift);
    } while (seen != expected);
}

__global__ void read_word(unsigned *result, const unsigned *word)
{
    *result = *word; // @site:plain_read
}

static void run(bool bug)
{
    unsigned *words, *result;
    CHECK(cudaMalloc(&words, 50)); // @alloc
    CHECK(cudaMalloc(&result, 4));
    LAUNCH(store_half, 1, 32, 0, words + 12, bug && variant("wrong_half") ? 16 : 0);
    LAUNCH(read_word, 1, 1, 0, result, words + (bug && variant("plain_read") ? 12 : 11));
    EXPECT(bug || fetch((const uint16_t *)words + 24) == 7);
}
