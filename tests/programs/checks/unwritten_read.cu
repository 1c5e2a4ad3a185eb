// A kernel reads global memory that nothing has written.
// expect: modes=thorough,copied options=--checks=init kind=uninitialized access=read kernel=peek
// expect: size=1000
// expect: argument=1 offset=40 block=0,0,0 thread=0,0,0
// variant fresh:
// variant reused:
// variant tail: offset=996
// variant budget: options='--checks=init --thorough-budget=5' note='have no effect with'
// variant stream_ordered:
#include "kernels.h"

static void run(bool bug)
{
    int *values, *result;
    CHECK(cudaMalloc(&result, sizeof *result));
    for (int i = 0; variant("reused") && i < 40; i++) {
        CHECK(cudaMalloc(&values, 1000));
        LAUNCH(fill, 1, 250, 0, values, 250);
        CHECK(cudaFree(values));
    }
    if (variant("stream_ordered"))
        CHECK(cudaMallocAsync(&values, 1000, nullptr)); // @alloc:stream_ordered
    else
        CHECK(cudaMalloc(&values, 1000)); // @alloc
    if (!bug || variant("tail"))
        LAUNCH(fill, 1, 250 - bug, 0, values, 250);
    LAUNCH(peek, 1, 1, 0, result, values, variant("tail") ? 249 : 10); // @launch
    CHECK(cudaDeviceSynchronize());
}
