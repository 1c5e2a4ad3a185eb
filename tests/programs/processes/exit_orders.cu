// The process ends at awkward moments, and an overrun just before that is still reported.
// expect: kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 argument=0
// variant work_in_flight:
// variant from_thread:
// variant thread_running:
// variant free_at_exit:
#include "kernels.h"

#include <pthread.h>

static int *values;

static void *leave(void *)
{
    puts("done");
    exit(0);
}

static void *launch_for_ever(void *)
{
    int *own;
    cudaStream_t stream;
    if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) || cudaMalloc(&own, 400))
        return nullptr;
    do
        START(fill, 1, 100, stream, own, 100);
    while (cudaStreamSynchronize(stream) == cudaSuccess);
    return nullptr;
}

static void run(bool bug)
{
    pthread_t thread;
    if (variant("free_at_exit"))
        atexit([] { cudaFree(values); });
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    if (variant("thread_running")) {
        CHECK(pthread_create(&thread, nullptr, launch_for_ever, nullptr));
        CHECK(pthread_detach(thread));
    }
    LAUNCH(dawdle, 1, 1, 0, 30);
    LAUNCH(poke, 1, 1, 0, values, bug ? 250 : 249); // @launch
    if (variant("from_thread")) {
        CHECK(pthread_create(&thread, nullptr, leave, nullptr));
        CHECK(pthread_join(thread, nullptr));
    }
}
