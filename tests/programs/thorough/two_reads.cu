// Two separate bad reads in one run.
// expect: kind=out-of-bounds access=read kernel=after size=400 offset=400 modes=thorough
// also: kind=out-of-bounds access=read kernel=before size=800 offset=-4
#include "program.h"

__global__ void after(int *result, const int *values, int distance)
{
    *result = values[99 + distance]; // @site
}

__global__ void before(int *result, const int *values, int distance)
{
    *result = values[-distance]; // @site2
}

static void run(bool bug)
{
    int *result, *first, *second;
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&first, 400));               // @alloc
    CHECK(cudaMalloc(&second, 800));              // @alloc2
    LAUNCH(after, 1, 1, 0, result, first, bug);   // @launch
    LAUNCH(before, 1, 1, 0, result, second, bug); // @launch2
    CHECK(cudaDeviceSynchronize());
}
