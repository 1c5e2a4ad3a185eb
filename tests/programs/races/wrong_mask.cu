// A thread synchronizes its warp with a mask that leaves it out.
// expect: on=gpu modes=thorough options=--checks=races kind=barrier-misuse access=null hint=mask
// expect: text="mask 0x0000ffff"
// variant whole_warp: kernel=exchange
// variant in_branch: kernel=exchange_some thread=16,0,0 error=any
#include "program.h"

__global__ void exchange(int *values, unsigned mask)
{
    values[threadIdx.x] = 1;
    __syncwarp(mask);
    values[32 + threadIdx.x] = values[31 - threadIdx.x];
}

__global__ void exchange_some(int *values, unsigned mask)
{
    if (threadIdx.x <= 16) {
        values[threadIdx.x] = 1;
        __syncwarp(mask);
        values[32 + threadIdx.x] = values[16 - threadIdx.x];
    }
    values[64 + threadIdx.x] = 2;
}

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 96 * sizeof(int)));
    if (variant("whole_warp"))
        LAUNCH(exchange, 1, 32, 0, values, bug ? 0xffff : 0xffffffff); // @launch:whole_warp
    else
        LAUNCH(exchange_some, 1, 32, 0, values, bug ? 0xffff : 0x1ffff); // @launch:in_branch
    EXPECT(fetch(values + 32) == 1);
}
