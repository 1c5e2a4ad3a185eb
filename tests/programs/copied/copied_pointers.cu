// Pointers that no single argument gives, a buffer whose offsets need 33 bits, and addresses so bad
// that the program must get CUDA's error.
// expect: kind=out-of-bounds access=read kernel=. size=1000 offset=1000 thread=31,0,0
// expect: on=gpu modes=sync,fast
// variant parameters: block=77,0,0
// variant many_parameters: block=77,0,0
// variant table: block=77,0,0 kernel=from_table origin=none|pointer
// variant huge: kernel=from_one size=4294968296 offset=4294968296
// variant far: kernel=from_one offset=4294968292 error=700
// variant null: kernel=from_one kind=null-pointer size= offset= thread= error=700
// variant misaligned: kernel=from_one kind=misaligned size= offset= error=716
#include "copied.h"

constexpr int COUNT = 250, BUFFERS = 100, GUILTY = 77;

template <int LENGTH> struct list {
    const unsigned *buffers[LENGTH];
};

/* A warp reads both ends of its buffer. */
static __device__ __forceinline__ void read_ends(unsigned *result, const unsigned *values,
                                                 long last)
{
    const char *at = (const char *)values + (threadIdx.x == 31 ? last : 4 * threadIdx.x);
    result[thread_index()] = *(const unsigned *)at; // @site
}

static __device__ long last_of_block(int shift)
{
    return 4 * (COUNT - 1 + (blockIdx.x == GUILTY ? shift : 0));
}

template <int LENGTH> __global__ void from_list(unsigned *result, list<LENGTH> all, int shift)
{
    read_ends(result, all.buffers[blockIdx.x], last_of_block(shift));
}

__global__ void from_table(unsigned *result, const unsigned *const *table, int shift)
{
    read_ends(result, table[blockIdx.x], last_of_block(shift));
}

__global__ void from_one(unsigned *result, const unsigned *values, long last)
{
    read_ends(result, values, last);
}

template <int LENGTH> static void read_many(bool bug)
{
    list<LENGTH> all;
    numbers expected;
    for (int i = 0; i < LENGTH; i++) {
        unsigned first = 1 + i % BUFFERS * 1000;
        all.buffers[i] = i < BUFFERS ? upload(count_from(first, COUNT)) : all.buffers[i - BUFFERS];
        for (int thread = 0; thread < 31; thread++)
            expected.push_back(first + thread);
        expected.push_back(bug && i == GUILTY ? 0 : first + COUNT - 1);
    }
    unsigned *result = upload(numbers(expected.size(), 9));
    if (variant("table"))
        LAUNCH(from_table, LENGTH, 32, 0, result, upload(std::vector{all})->buffers, bug);
    else
        LAUNCH(from_list<LENGTH>, LENGTH, 32, 0, result, all, bug);
    EXPECT(holds(result, expected));
}

static void read_one(bool bug)
{
    size_t skipped = variant("huge") ? 4 * GiB : 0, available, total;
    CHECK(cudaMemGetInfo(&available, &total));
    require(available > skipped + GiB, "5 GiB of free memory");
    numbers expected = count_from(1, COUNT);
    unsigned *values, *result = upload(numbers(32, 9));
    CHECK(cudaMalloc(&values, skipped + 4 * COUNT));
    for (unsigned *end : {values, values + skipped / 4})
        CHECK(cudaMemcpy(end, expected.data(), 4 * COUNT, cudaMemcpyHostToDevice));

    /* The far address has the low 32 bits of a good one. */
    long last = skipped + 4 * (COUNT - 1);
    if (bug)
        last += variant("huge") ? 4 : variant("far") ? 4 * GiB : variant("misaligned") ? -2 : 0;
    LAUNCH(from_one, 1, 32, 0, result, bug && variant("null") ? nullptr : values, last);
    expected.resize(31);
    expected.push_back(bug ? 0 : COUNT);
    EXPECT(holds(result, expected));
}

static void run(bool bug)
{
    /* 510 pointers and the other arguments are 4 bytes short of 4 KiB, the limit of older drivers.
     */
    if (variant("parameters") || variant("table"))
        read_many<510>(bug);
    else if (variant("many_parameters"))
        read_many<1000>(bug);
    else
        read_one(bug);
}
