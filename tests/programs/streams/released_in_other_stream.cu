// A declared buffer is overrun in one stream, and released in another that has waited for it.
// expect: aging=no kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 modes=fast
// variant ordered:
// variant busy: candidate=yes
#include "kernels.h"
#include <gpuguard.h>

static void run(bool bug)
{
    int *pool;
    cudaEvent_t used;
    cudaStream_t user = new_stream(), releaser = new_stream();
    CHECK(cudaEventCreate(&used));
    CHECK(cudaMalloc(&pool, 4096));
    LAUNCH(dawdle, 1, 1, user, 100);
    gpuguard_declare(pool, 1000, 256, user);
    LAUNCH(poke, 1, 1, user, pool, 249 + bug); // @launch
    CHECK(cudaEventRecord(used, user));
    CHECK(cudaStreamWaitEvent(releaser, used));
    if (variant("busy")) // a check that the event does not order, behind the red zone's writing
        LAUNCH(increment, 1, 1, user, pool, 0);
    gpuguard_release(pool, releaser);
    CHECK(cudaDeviceSynchronize());
}
