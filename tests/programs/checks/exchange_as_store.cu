// An exchange whose result is dropped is a store. One whose result is used reads.
// expect: on=gpu modes=thorough,copied options=--checks=init kind=uninitialized kernel=take
// expect: size=256
#include "program.h"

__global__ void publish(int *slots)
{
    __shared__ int staged[32];
    atomicExch(staged + threadIdx.x, 7);
    __syncthreads();
    atomicExch(slots + threadIdx.x, staged[31 - threadIdx.x]);
}

__global__ void take(int *slots, int index)
{
    slots[0] = atomicExch(slots + index, 0) + 1; // @site
}

static void run(bool bug)
{
    int *slots;
    CHECK(cudaMalloc(&slots, 256)); // @alloc
    LAUNCH(publish, 1, 32, 0, slots);
    LAUNCH(take, 1, 1, 0, slots, bug ? 40 : 31); // @launch
    EXPECT(fetch(slots) == 8 || bug);
}
