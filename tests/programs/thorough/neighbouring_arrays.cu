// A write past one of two __device__ arrays, which follow each other in the cubin.
// expect: kind=out-of-bounds access=write kernel=mark size=400 offset=404
// expect: on=gpu modes=thorough guarded=0
// variant first:
// variant second:
#include "program.h"

__device__ float first[100], second[100];

__global__ void mark(bool in_first, int index)
{
    (in_first ? first : second)[index] = 1; // @site
}

static void run(bool bug)
{
    LAUNCH(mark, 1, 1, 0, variant("first"), bug ? 101 : 99); // @launch
    CHECK(cudaDeviceSynchronize());
}
