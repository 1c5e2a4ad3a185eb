// Four host threads launch on their own streams. One overruns, and every thread sees the error.
// expect: kind=out-of-bounds access=write kernel=poke argument=0 error_at=any aged.candidate=yes
// variant fault: size=1536 offset=1536 error=700
// variant slack: size=1500 offset=1500
#include "kernels.h"

#include <pthread.h>

static pthread_barrier_t ready;
static bool overrun;

static void *work(void *guilty)
{
    int *values;
    size_t size = !guilty ? 512 : variant("slack") ? 1500 : 1536;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&values, size)); // @alloc
    pthread_barrier_wait(&ready);
    for (int step = 0; step < 40; step++) {
        START(fill, 1, 128, stream, values, 128);
        if (guilty && step == 20)
            START(poke, 1, 1, stream, values, size / sizeof(int) - !overrun); // @launch
    }
    cudaStreamSynchronize(stream);
    return nullptr;
}

static void run(bool bug)
{
    pthread_t threads[4];
    overrun = bug;
    CHECK(pthread_barrier_init(&ready, nullptr, 4));
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], nullptr, work, i == 2 ? &overrun : nullptr));
    for (pthread_t thread : threads)
        CHECK(pthread_join(thread, nullptr));
    CHECK(cudaDeviceSynchronize());
}
