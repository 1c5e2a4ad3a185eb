// Two streams share a buffer. Sync mode hides a race between them, so the summary says so unless
// the program has ordered them. Polling a flag is an order that gpuguard cannot see.
// expect: modes=sync note="^(?!.*Streams shared)"
// variant kernel: note="Streams shared a buffer.*--checks=streams"
// variant copy: note="Streams shared a buffer.*--checks=streams"
// variant free: note="Streams shared a buffer.*--checks=streams"
// variant fast: modes=fast note="Streams shared a buffer.*--checks=streams"
// variant event:
// variant host_waits:
// variant legacy_stream:
#include "kernels.h"

__attribute__((no_sanitize("thread"))) static void wait_for(volatile int *flag)
{
    while (!*flag)
        usleep(100);
}

static void run(bool)
{
    int *values, *result, *flags;
    cudaEvent_t filled;
    cudaStream_t producer = new_stream(), consumer = new_stream();
    if (variant("legacy_stream")) {
        CHECK(cudaStreamCreateWithFlags(&producer, cudaStreamDefault));
        consumer = cudaStreamLegacy;
    }
    CHECK(cudaEventCreate(&filled));
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMallocHost(&flags, 2 * sizeof *flags));
    flags[1] = 0;
    CHECK(cudaMallocAsync(&values, 4096, producer));
    CHECK(cudaEventRecord(filled, producer)); // too early to order the kernel
    LAUNCH(fill, 1, 32, producer, values, 32);
    LAUNCH(fill, 1, 2, producer, flags, 2);
    wait_for(&flags[1]);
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
