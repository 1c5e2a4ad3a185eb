// An asynchronous copy to shared memory reads just past its source.
// expect: kind=out-of-bounds access=read kernel=prefetch size=1008 offset=1008 thread=63,0,0
// expect: on=gpu modes=thorough
#include "program.h"

#include <cuda_pipeline_primitives.h>

__global__ void prefetch(int *result, const int4 *source)
{
    __shared__ int4 tile[64];
    __pipeline_memcpy_async(&tile[threadIdx.x], &source[threadIdx.x], sizeof(int4));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    *result = tile[threadIdx.x].x;
}

static void run(bool bug)
{
    int *result;
    int4 *source;
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&source, 63 * sizeof(int4)));         // @alloc
    LAUNCH(prefetch, 1, bug ? 64 : 63, 0, result, source); // @launch
    CHECK(cudaDeviceSynchronize());
}
