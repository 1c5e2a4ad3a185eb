// A program with its own pool declares a sub-allocation through gpuguard.h, and overruns it.
// expect: kind=out-of-bounds access=write kernel=poke size=400 offset=400 argument=0 text=weights
#include "kernels.h"

#include <gpuguard.h>

static void run(bool bug)
{
    int *pool;
    CHECK(cudaMalloc(&pool, MiB));
    int *weights = pool + 1024;
    gpuguard_declare(weights, 400, 112, nullptr); // @alloc
    gpuguard_name(weights, "weights");
    LAUNCH(poke, 1, 1, 0, weights, bug ? 100 : 99); // @launch
    EXPECT(gpuguard_check() == (bug && gpuguard_present()));
    gpuguard_release(weights, nullptr);

    // The red zone is the pool's again.
    LAUNCH(poke, 1, 1, 0, pool, 1124);
    EXPECT(fetch(pool + 1124) == 1);
}
