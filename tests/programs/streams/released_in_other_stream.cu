// A declared buffer is overrun in one stream, and released in another that has waited for it.
// expect: kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 modes=fast
#include "kernels.h"
#include <gpuguard.h>

static void run(bool bug)
{
    int *pool;
    cudaEvent_t used;
    cudaStream_t user = new_stream(), releaser = new_stream();
    CHECK(cudaEventCreate(&used));
    CHECK(cudaMalloc(&pool, 4096));
    gpuguard_declare(pool, 1000, 256, user);
    LAUNCH(dawdle, 1, 1, user, 100);
    LAUNCH(poke, 1, 1, user, pool, 249 + bug); // @launch
    CHECK(cudaEventRecord(used, user));
    CHECK(cudaStreamWaitEvent(releaser, used));
    gpuguard_release(pool, releaser);
    CHECK(cudaDeviceSynchronize());
}
