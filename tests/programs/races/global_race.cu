// Threads of one kernel use the same global memory, and one of them writes it.
// expect: on=gpu modes=thorough options=--checks=races kind=data-race size=8200 argument=0
// variant histogram: kernel=count access=read|write offset=0..252
// variant stencil: kernel=smooth access=read other=smooth
// variant one_place: kernel=announce access=write offset=0 other=announce
// variant copied_source: kernel=shift access=read
#include "program.h"

#include <cuda_pipeline_primitives.h>

enum { THREADS = 256, BLOCKS = 8, COUNT = BLOCKS * THREADS + 2 };

__global__ void count(int *bins, bool bug)
{
    int *bin = &bins[thread_index() * 7 % 64];
    if (bug)
        ++*bin; // @site:histogram
    else
        atomicAdd(bin, 1);
}

__global__ void smooth(int *out, const int *in)
{
    int i = thread_index() + 1;
    int sum = in[i - 1] + in[i + 1] + 32; // @site:stencil
    out[i] = sum;                         // @other:stencil
}

__global__ void announce(int *winner, bool bug)
{
    if (threadIdx.x == 0)
        *winner = bug ? blockIdx.x + 1 : 32; // @site:one_place
}

__global__ void shift(int *out, const int *in)
{
    __shared__ int tile[THREADS];
    int i = thread_index();
    __pipeline_memcpy_async(&tile[threadIdx.x], &in[(i + THREADS) % (COUNT - 2)], sizeof(int));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    out[i] = tile[threadIdx.x] + 32;
}

static void run(bool bug)
{
    int *values, *copy;
    CHECK(cudaMalloc(&values, COUNT * sizeof(int))); // @alloc
    CHECK(cudaMalloc(&copy, COUNT * sizeof(int)));
    CHECK(cudaMemset(values, 0, COUNT * sizeof(int)));
    CHECK(cudaMemset(copy, 0, COUNT * sizeof(int)));
    const int *in = bug ? values : copy;
    if (variant("histogram"))
        LAUNCH(count, BLOCKS, THREADS, 0, values, bug); // @launch:histogram
    else if (variant("stencil"))
        LAUNCH(smooth, BLOCKS, THREADS, 0, values, in); // @launch:stencil
    else if (variant("one_place"))
        LAUNCH(announce, 8 * BLOCKS, THREADS, 0, values, bug); // @launch:one_place
    else
        LAUNCH(shift, BLOCKS, THREADS, 0, values, in); // @launch:copied_source
    EXPECT(fetch(values + variant("stencil")) == 32 || bug);
}
