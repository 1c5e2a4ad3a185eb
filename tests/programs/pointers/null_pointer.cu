// A kernel follows a null pointer, which in one variant comes from an unchecked allocation.
// expect: kind=null-pointer access=write kernel=poke error=700
// variant plain: no_hint=failed
// variant failed_allocation: hint=failed
#include "kernels.h"

static void run(bool bug)
{
    int *valid, *values = nullptr;
    CHECK(cudaMalloc(&valid, 64));
    if (variant("failed_allocation")) {
        EXPECT(cudaMalloc(&values, 4096 * GiB) == cudaErrorMemoryAllocation);
        cudaGetLastError();
    }
    LAUNCH(poke, 1, 1, 0, bug ? values : valid, 3); // @launch
    EXPECT(fetch(valid + 3) == 1);
}
