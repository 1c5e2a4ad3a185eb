// One float is written past 240 bytes of shared memory.
// expect: kind=shared-out-of-bounds access=write kernel=stage block=0,0,0 thread=60,0,0
// expect: on=gpu modes=thorough
#include "program.h"

__global__ void stage(float *result)
{
    __shared__ float tile[60];
    tile[threadIdx.x] = threadIdx.x; // @site
    __syncthreads();
    *result = tile[59];
}

static void run(bool bug)
{
    float *result;
    CHECK(cudaMalloc(&result, sizeof(float)));
    LAUNCH(stage, 1, bug ? 61 : 60, 0, result); // @launch
    EXPECT(fetch(result) == 59);
}
