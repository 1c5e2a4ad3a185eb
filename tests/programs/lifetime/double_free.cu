// A buffer is freed twice.
// expect: kind=double-free kernel=null size=4096 error=1
// variant device:
// variant async:
// variant pinned:
#include "program.h"

static void run(bool bug)
{
    int *values;
    if (variant("device")) {
        CHECK(cudaMalloc(&values, 4096));        // @alloc:device
        CHECK(cudaFree(values));                 // @free:device
        CHECK(cudaFree(bug ? values : nullptr)); // @call:device
    } else if (variant("async")) {
        CHECK(cudaMallocAsync(&values, 4096, 0)); // @alloc:async
        CHECK(cudaFreeAsync(values, 0));          // @free:async
        if (bug)
            CHECK(cudaFreeAsync(values, 0)); // @call:async
    } else {
        CHECK(cudaMallocHost(&values, 4096)); // @alloc:pinned
        CHECK(cudaFreeHost(values));          // @free:pinned
        if (bug)
            CHECK(cudaFreeHost(values)); // @call:pinned
    }
}
