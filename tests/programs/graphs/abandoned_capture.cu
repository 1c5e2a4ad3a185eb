// A capture is never ended, but its stream goes. Frees must work again after that.
// expect: kind=use-after-free access=write kernel=poke size=4096 offset=40 argument=0 error=700
// variant stream_destroyed:
// variant device_reset:
// variant thread_ended:
#include "kernels.h"

#include <pthread.h>

static void *begin_capture(void *stream)
{
    CHECK(cudaStreamBeginCapture((cudaStream_t)stream, cudaStreamCaptureModeRelaxed));
    return nullptr;
}

static void abandon_capture()
{
    pthread_t thread;
    cudaStream_t stream = new_stream();
    if (variant("thread_ended")) {
        CHECK(pthread_create(&thread, nullptr, begin_capture, cudaStreamPerThread));
        CHECK(pthread_join(thread, nullptr));
        return;
    }
    begin_capture(stream);
    CHECK(variant("device_reset") ? cudaDeviceReset() : cudaStreamDestroy(stream));
}

static void run(bool bug)
{
    abandon_capture();
    size_t spare, total;
    int *stale, *fresh;
    CHECK(cudaMemGetInfo(&spare, &total));
    for (size_t taken = 0; taken < 2 * total; taken += GiB) {
        CHECK(cudaMalloc(&fresh, GiB));
        CHECK(cudaFree(fresh));
    }
    CHECK(cudaMalloc(&stale, 4096)); // @alloc
    CHECK(cudaFree(stale));          // @free
    CHECK(cudaMalloc(&fresh, 4096));
    cudaStream_t stream = new_stream();
    LAUNCH(poke, 1, 1, stream, bug ? stale : fresh, 10); // @launch
    CHECK(cudaStreamSynchronize(stream));
}
