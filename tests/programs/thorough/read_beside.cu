// A read just past or just before a buffer stays on mapped pages, and damages no canary.
// expect: kind=out-of-bounds access=read kernel=shift size=4004 argument=1 block=0,0,0
// expect: thread=5,0,0 modes=thorough
// variant 1001: offset=4004
// variant -1: offset=-4
// variant 1002: offset=4008 options=--max-overhead=0 guarded=0
#include "program.h"

__global__ void shift(float *out, const float *in, int odd_index)
{
    out[threadIdx.x] = in[threadIdx.x == 5 ? odd_index : (int)threadIdx.x]; // @site
}

static void run(bool bug)
{
    float *out, *in;
    CHECK(cudaMalloc(&out, 32 * sizeof(float)));
    CHECK(cudaMalloc(&in, 1001 * sizeof(float)));                         // @alloc
    LAUNCH(shift, 1, 32, 0, out, in, bug ? atoi(program_variant) : 1000); // @launch
    CHECK(cudaDeviceSynchronize());
}
