// Two streams share a buffer. Sync mode would hide a race between them, so the summary says so.
// expect: modes=sync note="Streams shared a buffer.*--mode=fast"
// variant kernel:
// variant copy:
// variant free:
// variant host_waits: note="^(?!.*Streams shared)"
#include "kernels.h"

static void run(bool)
{
    int *values, *result;
    cudaEvent_t filled;
    cudaStream_t producer = new_stream(), consumer = new_stream();
    CHECK(cudaEventCreate(&filled));
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMallocAsync(&values, 4096, producer));
    LAUNCH(fill, 1, 32, producer, values, 32);
    CHECK(cudaEventRecord(filled, producer));
    CHECK(variant("host_waits") ? cudaStreamSynchronize(producer)
                                : cudaStreamWaitEvent(consumer, filled));
    if (variant("copy"))
        CHECK(cudaMemcpyAsync(result, values + 7, 4, cudaMemcpyDeviceToDevice, consumer));
    else if (variant("free"))
        CHECK(cudaFreeAsync(values, consumer));
    else
        LAUNCH(peek, 1, 1, consumer, result, values, 7);
    CHECK(cudaDeviceSynchronize());
    EXPECT(variant("free") || fetch(result) == 7);
}
