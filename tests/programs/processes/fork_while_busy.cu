// Children are forked while another thread allocates and launches. They exit or exec, and the
// parent's one bug is still reported once.
// LeakSanitizer cannot run in a child that was forked from several threads.
// expect: env=LSAN_OPTIONS=detect_leaks=0
// expect: kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 argument=0
// variant exit:
// variant exec:
#include "kernels.h"

#include <pthread.h>

static bool stop;

static void *churn(void *)
{
    cudaStream_t stream = new_stream();
    while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) {
        int *values;
        CHECK(cudaMallocAsync(&values, 400, stream));
        LAUNCH(fill, 1, 100, stream, values, 100);
        CHECK(cudaFreeAsync(values, stream));
        CHECK(cudaStreamSynchronize(stream));
    }
    return nullptr;
}

static void run(bool bug)
{
    int *values;
    pthread_t thread;
    CHECK(cudaMalloc(&values, 1000));               // @alloc
    LAUNCH(poke, 1, 1, 0, values, bug ? 250 : 249); // @launch
    CHECK(pthread_create(&thread, nullptr, churn, nullptr));
    for (int round = 0; round < 10; round++) {
        pid_t child = fork();
        if (child == 0 && variant("exec"))
            execlp("true", "true", nullptr);
        if (child == 0)
            exit(variant("exec"));
        EXPECT(child_succeeded(child));
    }
    __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
    CHECK(pthread_join(thread, nullptr));
}
