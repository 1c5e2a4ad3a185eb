// A barrier is missing between a block's writes to shared memory and its reads.
// expect: on=gpu modes=thorough options=--checks=races kind=data-race hint=barrier
// expect: text="of the block's 1,024 bytes of shared memory"
// variant missing_barrier: kernel=reverse access=read other=reverse
// variant reused_tile: kernel=sum_tiles access=read other=sum_tiles
// variant histogram: kernel=count access=read|write
// variant late_copy: kernel=reverse_copy access=read
#include "program.h"

#include <cuda_pipeline_primitives.h>

enum { THREADS = 256, BLOCKS = 8, TILES = 8 };

__global__ void reverse(int *values, int base, bool bug)
{
    __shared__ int tile[THREADS];
    tile[threadIdx.x] = thread_index() + base; // @other:missing_barrier
    if (!bug)
        __syncthreads();
    values[thread_index()] = tile[THREADS - 1 - threadIdx.x]; // @site:missing_barrier
}

__global__ void sum_tiles(int *values, bool bug)
{
    __shared__ int tile[THREADS];
    int sum = 0;
    for (int i = 0; i < TILES; i++) {
        tile[threadIdx.x] = thread_index() + i; // @other:reused_tile
        __syncthreads();
        sum += tile[THREADS - 1 - threadIdx.x]; // @site:reused_tile
        if (!bug)
            __syncthreads();
    }
    values[thread_index()] = sum;
}

__global__ void count(int *values, bool bug)
{
    __shared__ int bins[THREADS];
    bins[threadIdx.x] = 0;
    __syncthreads();
    if (bug)
        bins[threadIdx.x % 32]++; // @site:histogram
    else
        atomicAdd(&bins[threadIdx.x % 32], 1);
    __syncthreads();
    values[thread_index()] = bins[threadIdx.x];
}

/* Each thread waits for its own copy, and then reads another's. */
__global__ void reverse_copy(int *values, const int *source, bool bug)
{
    __shared__ int tile[THREADS];
    __pipeline_memcpy_async(&tile[threadIdx.x], &source[thread_index()], sizeof(int));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    if (!bug)
        __syncthreads();
    values[thread_index()] = tile[THREADS - 1 - threadIdx.x]; // @site:late_copy
}

static void run(bool bug)
{
    int *values, *source, right;
    int base = 1 + getpid() % 100; /* shared memory may still hold an earlier run's values */
    CHECK(cudaMalloc(&values, BLOCKS * THREADS * sizeof(int)));
    CHECK(cudaMalloc(&source, BLOCKS * THREADS * sizeof(int)));
    CHECK(cudaMemset(source, base, BLOCKS * THREADS * sizeof(int)));
    if (variant("missing_barrier")) {
        LAUNCH(reverse, BLOCKS, THREADS, 0, values, base, bug); // @launch:missing_barrier
        right = 255 + base;
    } else if (variant("reused_tile")) {
        LAUNCH(sum_tiles, BLOCKS, THREADS, 0, values, bug); // @launch:reused_tile
        right = 8 * 255 + 28;
    } else if (variant("histogram")) {
        LAUNCH(count, BLOCKS, THREADS, 0, values, bug); // @launch:histogram
        right = 8;
    } else {
        LAUNCH(reverse_copy, BLOCKS, THREADS, 0, values, source, bug); // @launch:late_copy
        right = 0x01010101 * base;
    }
    EXPECT(fetch(values) == right || bug);
}
