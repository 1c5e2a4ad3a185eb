// Slack lets a known over-read through, and still stops one that goes further.
// expect: kind=out-of-bounds access=read kernel=peek size=3072 offset=3584 argument=1 error=700
// expect: options=--slack=512 modes=sync,fast
#include "kernels.h"

static void run(bool bug)
{
    int *result, *values;
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&values, 3072));                       // @alloc
    LAUNCH(peek, 1, 1, 0, result, values, bug ? 896 : 895); // @launch
    CHECK(cudaDeviceSynchronize());
}
