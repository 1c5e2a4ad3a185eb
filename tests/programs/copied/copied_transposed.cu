// A store takes the slow path while a transposition, which has no scoreboard, is still under way.
// expect: kind=out-of-bounds access=write kernel=transpose size=256 offset=256 thread=31,0,0
// expect: on=gpu modes=sync,fast
#include "copied.h"

__global__ void transpose(unsigned *out, unsigned *sums, const uint4 *in, int shift)
{
    uint4 tiles = in[threadIdx.x];
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(tiles.x));
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(tiles.y));
    unsigned other = __shfl_xor_sync(~0U, tiles.x, 16);
    sums[threadIdx.x + 32 + shift] = tiles.z + tiles.w; // @site
    out[threadIdx.x] = other ^ tiles.y;
}

/* Lane `at` has two neighbouring elements of an 8 by 8 matrix. */
static unsigned transposed(const numbers &words, int tile, int at)
{
    unsigned word = 0;
    for (int half = 0; half < 2; half++) {
        int row = at % 4 * 2 + half, column = at / 4;
        word |= (words[4 * (4 * row + column / 2) + tile] >> column % 2 * 16 & 0xffff) << half * 16;
    }
    return word;
}

static void run(bool bug)
{
    numbers words = count_from(1, 128), expected;
    for (unsigned &word : words)
        word *= 0x9e3779b1;
    for (int lane = 0; lane < 32; lane++)
        expected.push_back(transposed(words, 0, lane ^ 16) ^ transposed(words, 1, lane));
    unsigned *out = upload(numbers(32)), *sums = upload(numbers(64));
    LAUNCH(transpose, 1, 32, 0, out, sums, (const uint4 *)upload(words), bug);
    EXPECT(holds(out, expected));
}
