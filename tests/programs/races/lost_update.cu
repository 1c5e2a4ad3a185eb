// Threads add to one word with no atomic.
// expect: on=gpu modes=thorough options=--checks=races kind=data-race kernel=tally offset=0 size=4
// expect: hint=atomics
// variant lanes: access=write text="several threads of one warp"
// variant same_flag: access=write
// variant variable: guarded=0 access=read|write text="__device__ variable"
#include "program.h"

__device__ int total;

__global__ void tally(int *count)
{
    *count += blockIdx.x + 1; // @site
}

__global__ void tally_atomically(int *count)
{
    atomicAdd(count, blockIdx.x + 1);
}

__global__ void raise_flag(int *flag)
{
    if (!*flag)
        *flag = 32;
}

static void run(bool bug)
{
    int *count, blocks = variant("variable") ? 64 : 1;
    if (variant("variable"))
        CHECK(cudaGetSymbolAddress((void **)&count, total));
    else
        CHECK(cudaMalloc(&count, sizeof *count));
    CHECK(cudaMemset(count, 0, sizeof *count));
    auto kernel = bug ? tally : variant("same_flag") ? raise_flag : tally_atomically;
    LAUNCH(kernel, blocks, blocks > 1 ? 1 : 32, 0, count); // @launch
    EXPECT(fetch(count) == (blocks > 1 ? 2080 : 32) || bug);
}
