// Allocations fail and are tried again with less. That is no error, but the summary mentions it.
// expect: note="An allocation of 4,398,046,511,104 bytes failed at failed_allocations.cu:10 in"
// variant retried:
// variant many_places: note="(An allocation of [^A]*){4}Allocations failed in more places"
#include "kernels.h"

static __attribute__((noinline)) int *allocate(size_t size)
{
    int *values;
    while (cudaMalloc(&values, size) != cudaSuccess) {
        cudaGetLastError();
        size = size > 1024 * GiB ? size / 2 : 1024;
    }
    return values;
}

static void run(bool)
{
    int *values = allocate(4096 * GiB);
    if (variant("many_places")) {
        allocate(4097 * GiB);
        allocate(4098 * GiB);
        allocate(4099 * GiB);
        allocate(4100 * GiB);
        allocate(4101 * GiB);
    }
    LAUNCH(poke, 1, 1, 0, values, 0);
    EXPECT(fetch(values) == 1);
}
