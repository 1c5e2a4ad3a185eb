// An unwritten input goes through shared memory, a second kernel and a copy. That is one error.
// expect: on=gpu modes=thorough,copied options=--checks=init kind=uninitialized access=read
// expect: kernel=mirror size=256 argument=1
#include "program.h"

__global__ void mirror(int *out, const int *in)
{
    __shared__ int staged[64];
    staged[threadIdx.x] = in[threadIdx.x]; // @site
    __syncthreads();
    out[threadIdx.x] = staged[63 - threadIdx.x];
}

static void run(bool bug)
{
    int *first, *second, *third, back[64];
    CHECK(cudaMalloc(&first, sizeof back)); // @alloc
    CHECK(cudaMalloc(&second, sizeof back));
    CHECK(cudaMalloc(&third, sizeof back));
    if (!bug)
        CHECK(cudaMemset(first, 0, sizeof back));
    LAUNCH(mirror, 1, 64, 0, second, first); // @launch
    LAUNCH(mirror, 1, 64, 0, third, second);
    CHECK(cudaMemcpy(back, third, sizeof back, cudaMemcpyDeviceToHost));
}
