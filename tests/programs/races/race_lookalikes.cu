// Threads meet in memory in ways that are correct.
// expect: on=gpu modes=thorough options=--checks=races
#include "program.h"

#include <cooperative_groups.h>
#include <cuda/atomic>

enum { THREADS = 256, BLOCKS = 8 };

__global__ void spin_lock(int *total, int *lock)
{
    if (threadIdx.x % 32)
        return;
    while (atomicCAS(lock, 0, 1))
        continue;
    __threadfence();
    *total += 1;
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void volatile_flag(int *total, int *word)
{
    volatile int *turn = word;
    if (threadIdx.x)
        return;
    while (*turn != blockIdx.x)
        continue;
    __threadfence();
    *total += 8;
    __threadfence();
    *turn = blockIdx.x + 1;
}

__global__ void acquired_flag(int *total, int *word)
{
    cuda::atomic_ref<int, cuda::thread_scope_device> turn(*word);
    if (threadIdx.x)
        return;
    while (turn.load(cuda::memory_order_acquire) != blockIdx.x)
        continue;
    *total += 8;
    turn.store(blockIdx.x + 1, cuda::memory_order_release);
}

__global__ void shared_flag(int *total, int *)
{
    __shared__ volatile int turn;
    if (threadIdx.x == 0)
        turn = 0;
    __syncthreads();
    if (threadIdx.x % 32)
        return;
    while (turn != threadIdx.x / 32)
        continue;
    atomicAdd(total, 1);
    turn = threadIdx.x / 32 + 1;
}

__global__ void same_value(int *total, int *)
{
    *total = 64;
}

__global__ void neighbouring_bytes(int *total, int *word)
{
    if (blockIdx.x < 4 && threadIdx.x == 0)
        ((char *)word)[blockIdx.x] += blockIdx.x + 1;
    if (threadIdx.x < 8)
        atomicAdd(total, 1);
}

/* The compiler makes the shared atomic of a plain load and a swap, as this kernel does the other.
 */
__global__ void swap_loop(int *total, int *)
{
    __shared__ float count;
    if (threadIdx.x == 0)
        count = 0;
    __syncthreads();
    if (threadIdx.x % 32 == 0)
        atomicAdd(&count, 1);
    __syncthreads();
    if (threadIdx.x)
        return;
    for (int old = *total, seen; (seen = atomicCAS(total, old, old + (int)count)) != old;)
        old = seen;
}

__global__ void warp_exchange(int *total, int *)
{
    __shared__ int values[THREADS];
    auto group = cooperative_groups::tiled_partition<8>(cooperative_groups::this_thread_block());
    values[threadIdx.x] = 1;
    for (int step = 4; step; step /= 2) {
        group.sync();
        if (group.thread_rank() < step)
            values[threadIdx.x] += values[threadIdx.x + step];
    }
    if (threadIdx.x == 0)
        atomicAdd(total, values[0]);
}

__global__ void named_barriers(int *total, int *)
{
    __shared__ int handed;
    if (threadIdx.x >= 64)
        return;
    if (threadIdx.x < 32) {
        handed = 8;
        asm volatile("bar.sync 1, 64;" ::: "memory");
        asm volatile("barrier.sync 0;" ::: "memory");
    } else {
        asm volatile("bar.sync 1, 64;" ::: "memory");
        if (threadIdx.x == 32)
            atomicAdd(total, handed);
        asm volatile("barrier.sync 0;" ::: "memory");
    }
}

static void run(bool)
{
    int *words;
    CHECK(cudaMalloc(&words, 2 * sizeof(int)));
    for (auto kernel : {spin_lock, volatile_flag, acquired_flag, shared_flag, same_value,
                        neighbouring_bytes, swap_loop, warp_exchange, named_barriers}) {
        for (int round = 0; round < 10; round++) {
            CHECK(cudaMemset(words, 0, 2 * sizeof(int)));
            LAUNCH(kernel, BLOCKS, THREADS, 0, words, words + 1);
            EXPECT(fetch(words) == 64);
        }
    }
}
