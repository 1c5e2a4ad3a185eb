// A use after a free that one stream's earlier work holds up, while another is never idle.
// expect: kind=use-after-free access=write kernel=poke size=4096 offset=40 argument=0 error=700
// expect: on=sim modes=fast
// variant never_idle:
// variant destroyed:
#include "kernels.h"

#include <pthread.h>

/* gpuguard splits the pools of a process that has this symbol of Julia's. */
extern "C" {
__attribute__((visibility("default"))) int jl_options;
}

static int is_done;

static void *keep_busy(void *stream)
{
    for (int i = 0; i < 200 && !__atomic_load_n(&is_done, __ATOMIC_ACQUIRE);
         i++, usleep(i < 4 ? 0 : 4500))
        LAUNCH(dawdle, 1, 1, (cudaStream_t)stream, 5);
    return nullptr;
}

static void run(bool bug)
{
    int *values;
    pthread_t thread;
    cudaStream_t stream = new_stream(), slow = new_stream(), busy = new_stream();
    CHECK(cudaMallocAsync(&values, 4096, stream)); // @alloc
    LAUNCH(poke, 1, 1, stream, values, 10);
    LAUNCH(dawdle, 1, 1, slow, 400);
    pthread_create(&thread, nullptr, keep_busy, busy);
    usleep(20000);
    if (variant("destroyed"))
        CHECK(cudaStreamDestroy(slow));
    if (bug)
        CHECK(cudaFreeAsync(values, stream)); // @free
    LAUNCH(poke, 1, 1, stream, values, 10);   // @launch
    __atomic_store_n(&is_done, 1, __ATOMIC_RELEASE);
    pthread_join(thread, nullptr);
    CHECK(cudaDeviceSynchronize());
}
