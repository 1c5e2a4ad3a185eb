// A kernel launches another, which has shared and local memory of its own.
// expect: kind=out-of-bounds access=write size=128 offset=128 on=gpu modes=thorough
#include "program.h"

__global__ void child(int *values, int shift)
{
    __shared__ int tile[32];
    volatile int own[8];
    own[threadIdx.x % 8] = threadIdx.x;
    tile[threadIdx.x] = own[threadIdx.x % 8];
    __syncthreads();
    values[threadIdx.x + shift] = tile[31 - threadIdx.x];
}

__global__ void parent(int *values, int shift)
{
    child<<<1, 32>>>(values, shift);
}

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 128));      // @alloc
    LAUNCH(parent, 1, 1, 0, values, bug); // @launch
    EXPECT(bug || fetch(values) == 31);
}
