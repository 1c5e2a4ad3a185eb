// One stream fills a buffer and another reads it. Each twin orders them in another way.
// expect: modes=thorough,copied options=--checks=streams kind=stream-race access=read kernel=peek
// expect: size=1000 argument=1 offset=40 other=fill hint=wait
// variant event:
// variant early_event:
// variant stream_wait:
// variant event_wait:
// variant polled_stream:
// variant polled_event:
// variant device_wait:
// variant blocking_copy:
// variant third_stream:
// variant other_thread:
// variant legacy_stream:
// variant per_thread_default:
#include "kernels.h"

#include <pthread.h>

static cudaStream_t producer, consumer;
static cudaEvent_t filled;

static void *wait_for_producer(void *)
{
    CHECK(cudaStreamSynchronize(producer));
    return nullptr;
}

static void order(const int *values)
{
    int first;
    pthread_t thread;
    if (variant("stream_wait")) {
        wait_for_producer(nullptr);
    } else if (variant("event_wait")) {
        CHECK(cudaEventSynchronize(filled));
    } else if (variant("polled_stream") || variant("polled_event")) {
        while (variant("polled_event") ? cudaEventQuery(filled) : cudaStreamQuery(producer))
            usleep(100);
    } else if (variant("device_wait")) {
        CHECK(cudaDeviceSynchronize());
    } else if (variant("blocking_copy")) {
        CHECK(cudaMemcpyAsync(&first, values, sizeof first, cudaMemcpyDeviceToHost, producer));
    } else if (variant("third_stream")) {
        cudaStream_t between = new_stream();
        CHECK(cudaStreamWaitEvent(between, filled));
        CHECK(cudaEventRecord(filled, between));
        CHECK(cudaStreamWaitEvent(consumer, filled));
    } else if (variant("other_thread")) {
        CHECK(pthread_create(&thread, nullptr, wait_for_producer, nullptr));
        CHECK(pthread_join(thread, nullptr));
    } else if (variant("event") || variant("early_event")) {
        CHECK(cudaStreamWaitEvent(consumer, filled));
    }
}

static void run(bool bug)
{
    int *values, *result;
    producer = new_stream(), consumer = new_stream();
    if (variant("legacy_stream") || variant("per_thread_default"))
        consumer = cudaStreamLegacy;
    if (variant("legacy_stream") && !bug)
        CHECK(cudaStreamCreateWithFlags(&producer, cudaStreamDefault));
    if (variant("per_thread_default") && !bug)
        producer = cudaStreamPerThread;
    CHECK(cudaEventCreate(&filled));
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(cudaEventRecord(filled, producer));
    LAUNCH(fill, 1, 250, producer, values, 250); // @other
    if (!bug)
        CHECK(cudaEventRecord(filled, producer));
    if (!bug || variant("early_event"))
        order(values);
    LAUNCH(peek, 1, 1, consumer, result, values, 10); // @launch
    EXPECT(fetch(result) == 10 || bug);
}
