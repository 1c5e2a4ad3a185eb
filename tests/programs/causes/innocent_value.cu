// One thread too many writes past the end. An input holds a value that fits that address, and is
// far from its neighbours, but it is never used as an index.
// expect: kind=out-of-bounds access=write kernel=add_one size=252 offset=252 argument=0
// expect: rerun=yes thread=63,0,0 origin=none values=1:0:3:1 hint=threads
#include "program.h"

__global__ void add_one(int *out, const int *in)
{
    out[threadIdx.x] = in[threadIdx.x] + 1; // @site
}

static void run(bool bug)
{
    int *out, *in, host[64];
    for (int i = 0; i < 64; i++)
        host[i] = i == 10 ? 63 : i % 4;
    CHECK(cudaMalloc(&out, 63 * sizeof(int))); // @alloc
    CHECK(cudaMalloc(&in, sizeof host));
    CHECK(cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice));
    LAUNCH(add_one, 1, bug ? 64 : 63, 0, out, in); // @launch
    EXPECT(fetch(out + 10) == 64);
}
