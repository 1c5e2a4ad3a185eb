// A framework frees an array that another stream may be reading, and the next would get its memory.
// expect: on=sim modes=thorough options=--checks=streams kind=stream-race access=write
// expect: kernel=fill size=1000 other=peek text="hands out again"
#include "kernels.h"

/* gpuguard splits the pools of a process that has this symbol of Julia's. */
extern "C" {
__attribute__((visibility("default"))) int jl_options;
}

static void run(bool bug)
{
    int *values, *next, *result;
    cudaEvent_t read;
    cudaStream_t home = new_stream(), side = new_stream();
    CHECK(cudaEventCreate(&read));
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMallocAsync(&values, 1000, home)); // @alloc
    CHECK(cudaMemsetAsync(values, 0, 1000, home));
    CHECK(cudaStreamSynchronize(home));
    LAUNCH(peek, 1, 1, side, result, values, 10); // @other
    CHECK(cudaEventRecord(read, side));
    if (!bug)
        CHECK(cudaStreamWaitEvent(home, read));
    CHECK(cudaFreeAsync(values, home)); // @free
    CHECK(cudaMallocAsync(&next, 1000, home));
    LAUNCH(fill, 1, 250, home, next, 250); // @launch
    CHECK(cudaDeviceSynchronize());
}
