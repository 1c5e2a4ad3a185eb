// Fast mode puts off the check of an overrun, and then the buffer's memory is given up.
// expect: kind=out-of-bounds access=write size=1000 offset=1000 modes=fast
// expect: options=--skip-kernel=*
// variant trimmed:
// variant idle: on=sim
// variant reused_elsewhere:
// variant freed_during_capture:
// variant thread_ended:
#include "graphs/graph.h"

#include <pthread.h>

static long element;

/* Only the first frees of a process are checked at once. An event is a wait that checks nothing. */
static void *overrun_and_free(void *place)
{
    cudaStream_t stream = (cudaStream_t)place;
    cudaEvent_t finished;
    int *values;
    for (int i = 0; i < 1100; i++) {
        CHECK(cudaMallocAsync(&values, 512, stream));
        CHECK(cudaFreeAsync(values, stream));
    }
    CHECK(cudaMallocAsync(&values, 1000, stream)); // @alloc
    LAUNCH(poke, 1, 1, stream, values, element);
    CHECK(cudaFreeAsync(values, stream));
    CHECK(cudaEventCreate(&finished));
    CHECK(cudaEventRecord(finished, stream));
    CHECK(cudaEventSynchronize(finished));
    return nullptr;
}

static void free_during_capture(cudaStream_t stream)
{
    int *values;
    CHECK(cudaMalloc(&values, 1000)); // @alloc:freed_during_capture
    LAUNCH(poke, 1, 1, stream, values, element);
    cudaStream_t captured = new_stream();
    CHECK(cudaStreamBeginCapture(captured, cudaStreamCaptureModeRelaxed));
    CHECK(cudaFree(values));
    CHECK(cudaGraphDestroy(end_capture(captured)));
}

static void run(bool bug)
{
    element = bug ? 250 : 249;
    cudaStream_t stream = new_stream();
    pthread_t thread;
    if (variant("freed_during_capture")) {
        free_during_capture(stream);
    } else if (variant("thread_ended")) {
        CHECK(pthread_create(&thread, nullptr, overrun_and_free, cudaStreamPerThread));
        CHECK(pthread_join(thread, nullptr));
    } else {
        overrun_and_free(stream);
    }

    CUmemoryPool pool;
    int *other;
    CHECK(cuDeviceGetDefaultMemPool(&pool, 0));
    if (variant("trimmed"))
        CHECK(cuMemPoolTrimTo(pool, 0));
    if (variant("idle"))
        sleep(6);
    if (variant("reused_elsewhere"))
        CHECK(cudaMalloc(&other, 2000));
    CHECK(cudaDeviceSynchronize());
}
