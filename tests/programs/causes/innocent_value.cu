// One thread too many writes past the end. An input holds a value that fits that address, and is
// far from its neighbours, but it is never used as an index.
// expect: kind=out-of-bounds access=write kernel=add_one size=252 offset=252 argument=0
// expect: rerun=yes thread=63,0,0 origin=none values=1:0:3:1 hint=threads
// In the second variant a large value only lets the extra thread write.
// variant fits:
// variant gates:
#include "program.h"

__global__ void add_one(int *out, const int *in, int least)
{
    if (in[threadIdx.x] >= least || threadIdx.x == 10)
        out[threadIdx.x] = in[threadIdx.x] + 1; // @site
}

static void run(bool bug)
{
    int *out, *in, host[64];
    for (int i = 0; i < 64; i++)
        host[i] = i % 4;
    host[variant("gates") ? 63 : 10] = variant("gates") ? 90 : 63;
    CHECK(cudaMalloc(&out, 63 * sizeof(int))); // @alloc
    CHECK(cudaMalloc(&in, sizeof host));
    CHECK(cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice));
    LAUNCH(add_one, 1, bug ? 64 : 63, 0, out, in, variant("gates") ? 10 : 0); // @launch
    EXPECT(fetch(out + 10) == host[10] + 1);
}
