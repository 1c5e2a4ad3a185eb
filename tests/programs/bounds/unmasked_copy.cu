// A copy with no bounds check carries one buffer's canary onto another's, or computes with it.
// expect: kind=out-of-bounds access=write kernel=copy size=4000 offset=4000 argument=0
// expect: text="96 bytes" modes=sync,fast rerun=yes copied.unseen_before=1
// variant plain:
// variant scaled:
#include "program.h"

__global__ void copy(float *target, const float *source, bool scaled)
{
    float value = source[thread_index()];
    target[thread_index()] = scaled ? 2 * value : value; // @site
}

static void run(bool bug)
{
    float *source, *target;
    CHECK(cudaMalloc(&source, 4000));
    CHECK(cudaMalloc(&target, 4000)); // @alloc
    CHECK(cudaMemset(source, 0, 4000));
    LAUNCH(copy, 1, bug ? 1024 : 1000, 0, target, source, variant("scaled")); // @launch
    EXPECT(fetch(target + 999) == 0);
}
