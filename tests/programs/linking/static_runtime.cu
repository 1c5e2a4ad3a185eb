// The runtime is linked statically, as nvcc does by default.
// expect: kind=out-of-bounds access=write kernel=fill size=1024 offset=1024 argument=0 error=700
// expect: on=gpu
#include "kernels.h"

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 1024));                 // @alloc
    LAUNCH(fill, 2, 256, 0, values, bug ? 257 : 256); // @launch
    EXPECT(fetch(values + 255) == 255);
}
