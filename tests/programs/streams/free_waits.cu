// A free follows the work queued ahead of it, and so does the reuse of its memory.
// variant free:
// variant stream_free:
#include "kernels.h"

static void run(bool)
{
    int *results, *values;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&results, 20 * sizeof(int)));
    for (int round = 0; round < 20; round++) {
        CHECK(variant("free") ? cudaMalloc(&values, 400) : cudaMallocAsync(&values, 400, stream));
        LAUNCH(dawdle, 1, 1, stream, 5);
        LAUNCH(fill, 1, 100, stream, values, 100);
        LAUNCH(peek, 1, 1, stream, results + round, values, round);
        CHECK(variant("free") ? cudaFree(values) : cudaFreeAsync(values, stream));
    }
    for (int round = 0; round < 20; round++)
        EXPECT(fetch(results + round) == round);
}
