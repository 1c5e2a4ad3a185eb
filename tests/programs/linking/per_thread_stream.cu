// Built with a default stream for each thread, so every call is a _ptsz or _ptds variant.
// expect: kind=out-of-bounds access=write size=1000 offset=1000
// variant kernel: kernel=fill argument=0
// variant memset: kernel=null error=1
#include "kernels.h"

static void run(bool bug)
{
    int *values, count = bug ? 251 : 250;
    CHECK(cudaMallocAsync(&values, 1000, 0)); // @alloc
    if (variant("memset"))
        CHECK(cudaMemset(values, 0, count * sizeof(int))); // @call:memset
    LAUNCH(fill, 1, 256, 0, values, count);                // @launch:kernel
    EXPECT(fetch(values + 249) == 249);
    CHECK(cudaFreeAsync(values, 0));
}
