// Threads share shared memory correctly, with something other than a barrier for the whole block.
// expect: on=gpu modes=thorough options=--checks=races
#include "program.h"

#include <cooperative_groups.h>
#include <cuda/barrier>

enum { THREADS = 128, BLOCKS = 300 };

#define SHARE(value)                                                                               \
    __shared__ int tile[THREADS];                                                                  \
    tile[threadIdx.x] = value

__global__ void numbered_barriers(int *total)
{
    SHARE(1);
    asm volatile("bar.sync %0, 64;" : : "r"(1 + threadIdx.x / 64) : "memory");
    atomicAdd(total, tile[threadIdx.x ^ 32]);
}

__global__ void producer_and_consumer(int *total)
{
    SHARE(2);
    if (threadIdx.x < 64) {
        asm volatile("bar.arrive 1, 128;" : : : "memory");
    } else {
        asm volatile("bar.sync 1, 128;" : : : "memory");
        atomicAdd(total, tile[threadIdx.x - 64]);
    }
}

__global__ void barrier_object(int *total)
{
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (threadIdx.x == 0)
        init(&barrier, THREADS);
    __syncthreads();
    SHARE(1);
    barrier.arrive_and_wait();
    atomicAdd(total, tile[threadIdx.x ^ 32]);
}

__global__ void tiles_of_a_warp(int *total)
{
    auto eight = cooperative_groups::tiled_partition<8>(cooperative_groups::this_thread_block());
    if (threadIdx.x & 8)
        eight.sync();
    SHARE(1);
    eight.sync();
    atomicAdd(total, tile[threadIdx.x ^ 1]);
}

__global__ void last_thread_adds_up(int *total)
{
    __shared__ unsigned done;
    done = 0;
    __syncthreads();
    SHARE(1);
    __threadfence_block();
    if (atomicAdd(&done, 1) < THREADS - 1)
        return;
    __threadfence_block();
    for (int i = 0; i < THREADS; i++)
        atomicAdd(total, ((volatile int *)tile)[i]);
}

__global__ void all_store_the_same(int *total)
{
    __shared__ volatile int one;
    one = gridDim.y;
    atomicAdd(total, one);
}

/* More warp barriers than a thread counts, and threads that leave before the block's. */
__global__ void long_exchange(int *total)
{
    SHARE(1);
    for (int turn = 0; turn < 600 && blockIdx.x < 2; turn++) {
        __syncwarp();
        int next = tile[threadIdx.x ^ 1];
        __syncwarp();
        tile[threadIdx.x] = next;
    }
    if (threadIdx.x >= 64)
        return;
    __syncthreads();
    atomicAdd(total, 2 * tile[threadIdx.x + 64]);
}

__global__ void __launch_bounds__(32) one_warp(int *total)
{
    SHARE(4);
    __syncthreads();
    atomicAdd(total, tile[threadIdx.x ^ 1]);
}

static void run(bool)
{
    int *total;
    CHECK(cudaMalloc(&total, sizeof *total));
    for (auto kernel : {numbered_barriers, producer_and_consumer, barrier_object, tiles_of_a_warp,
                        last_thread_adds_up, all_store_the_same, long_exchange, one_warp}) {
        CHECK(cudaMemset(total, 0, sizeof *total));
        LAUNCH(kernel, BLOCKS, kernel == one_warp ? 32 : THREADS, 0, total);
        EXPECT(fetch(total) == BLOCKS * THREADS);
    }
}
