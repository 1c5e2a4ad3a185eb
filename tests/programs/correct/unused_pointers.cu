// Stale, null and one-past-the-end pointers are passed, but never followed.
#include "program.h"

__global__ void clear(int *begin, int *end, int *stale, int *optional, bool follow)
{
    for (int *value = begin; value != end; value++)
        *value = follow ? *stale + *optional : 0;
}

static void run(bool)
{
    int *values, *stale;
    CHECK(cudaMalloc(&values, 1024));
    CHECK(cudaMallocAsync(&stale, 1024, 0));
    CHECK(cudaFreeAsync(stale, 0));
    LAUNCH(clear, 1, 1, 0, values, values + 256, stale, nullptr, false);
    EXPECT(fetch(values + 255) == 0);
}
