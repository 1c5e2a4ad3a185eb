// The process ends at awkward moments, and an overrun just before that is still reported.
// expect: kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 argument=0
// variant work_in_flight:
// variant from_thread:
// variant thread_running:
// variant free_at_exit:
#include "kernels.h"

#include <atomic>
#include <pthread.h>

static int *values;
static pthread_t launcher;
static std::atomic<bool> stopped;

static void *leave(void *)
{
    puts("done");
    exit(0);
}

static void *launch_until_stopped(void *)
{
    int *own;
    cudaStream_t stream;
    if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) || cudaMalloc(&own, 400))
        return nullptr;
    do
        START(fill, 1, 100, stream, own, 100);
    while (cudaStreamSynchronize(stream) == cudaSuccess && !stopped);
    return nullptr;
}

/* The runtime crashes a thread that is inside it when it shuts down. Registered between the start
 * of the runtime and the first context, this handler runs after gpuguard's and before that. */
static void stop_launcher_at_exit()
{
    int devices;
    CHECK(cudaGetDeviceCount(&devices));
    atexit([] {
        stopped = true;
        if (launcher)
            pthread_join(launcher, nullptr);
    });
}

static void run(bool bug)
{
    pthread_t thread;
    if (variant("free_at_exit"))
        atexit([] { cudaFree(values); });
    if (variant("thread_running"))
        stop_launcher_at_exit();
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    if (variant("thread_running"))
        CHECK(pthread_create(&launcher, nullptr, launch_until_stopped, nullptr));
    LAUNCH(dawdle, 1, 1, 0, 30);
    LAUNCH(poke, 1, 1, 0, values, bug ? 250 : 249); // @launch
    if (variant("from_thread")) {
        CHECK(pthread_create(&thread, nullptr, leave, nullptr));
        CHECK(pthread_join(thread, nullptr));
    }
}
