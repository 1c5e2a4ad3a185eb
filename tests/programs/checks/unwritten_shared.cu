// A reduction reads the part of a shared array that no thread has filled.
// expect: on=gpu modes=thorough,copied options=--checks=init kind=uninitialized access=read
// expect: kernel=reduce
// expect: text="offset 256 of the block's 512 bytes of shared memory" thread=0,0,0
#include "program.h"

__global__ void reduce(int *totals, int count)
{
    __shared__ volatile int parts[128];
    parts[threadIdx.x] = 1;
    __syncthreads();
    int total = 0;
#pragma unroll 1
    for (int i = 0; threadIdx.x == 0 && i < count; i++)
        total += parts[i]; // @site
    if (threadIdx.x == 0)
        totals[blockIdx.x] = total;
}

static void run(bool bug)
{
    int *totals;
    CHECK(cudaMalloc(&totals, 300 * sizeof *totals));
    LAUNCH(reduce, 300, 64, 0, totals, bug ? 65 : 64); // @launch
    EXPECT(fetch(totals + 299) == 64 || bug);
}
