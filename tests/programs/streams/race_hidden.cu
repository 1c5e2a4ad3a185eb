// Two streams share a buffer. Sync mode hides a race between them, so the summary says so unless
// the program has ordered them.
// expect: modes=sync note="^(?!.*Streams shared)"
// variant kernel: note="Streams shared a buffer.*--mode=fast"
// variant copy: note="Streams shared a buffer.*--mode=fast"
// variant free: note="Streams shared a buffer.*--mode=fast"
// variant event:
// variant host_waits:
// variant legacy_stream:
#include "kernels.h"

static void run(bool)
{
    int *values, *result;
    cudaEvent_t filled;
    cudaStream_t producer = new_stream(), consumer = new_stream();
    if (variant("legacy_stream")) {
        CHECK(cudaStreamCreateWithFlags(&producer, cudaStreamDefault));
        consumer = cudaStreamLegacy;
    }
    CHECK(cudaEventCreate(&filled));
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMallocAsync(&values, 4096, producer));
    CHECK(cudaEventRecord(filled, producer)); // too early to order the kernel
    LAUNCH(fill, 1, 32, producer, values, 32);
    if (variant("event"))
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
