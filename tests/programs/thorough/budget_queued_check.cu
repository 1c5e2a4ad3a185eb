// A checked launch that cannot be waited for keeps its buffer's bounds past the buffer's free.
// expect: modes=thorough options='--mode=fast --thorough-budget=100' checked_kernels=2
#include "kernels.h"

static void pause_stream(void *)
{
    usleep(300000);
}

static void run(bool)
{
    int *result, *values;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&result, sizeof(int)));
    /* The first frees are unmapped behind their streams, and leave the bounds alone. */
    for (int i = 0; i < 1100; i++) {
        CHECK(cudaMallocAsync(&values, 1000, stream));
        CHECK(cudaFreeAsync(values, stream));
    }
    CHECK(cudaMallocAsync(&values, 1000, stream));
    CHECK(cudaLaunchHostFunc(stream, pause_stream, nullptr));
    LAUNCH(fill, 1, 250, stream, values, 250);
    LAUNCH(peek, 1, 1, stream, result, values, 249);
    CHECK(cudaFreeAsync(values, stream));
    EXPECT(fetch(result) == 249);
}
