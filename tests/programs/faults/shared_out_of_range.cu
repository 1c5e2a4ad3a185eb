// A store far past a shared array. Only a dump tells it from other faults without a page.
// expect: kind=kernel-fault kernel=stage error=native on=gpu
// expect: dump.kind=shared-out-of-bounds thorough.kind=shared-out-of-bounds
#include "program.h"

__global__ void stage(int *result, int index)
{
    __shared__ volatile int tile[64];
    tile[index] = 1; // @site
    __syncthreads();
    *result = tile[63];
}

static void run(bool bug)
{
    int *result;
    CHECK(cudaMalloc(&result, sizeof(int)));
    LAUNCH(stage, 1, 1, 0, result, bug ? 100000 : 63); // @launch
    EXPECT(fetch(result) == 1);
}
