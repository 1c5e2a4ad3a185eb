// A read just past a sub-allocation that was declared through gpuguard.h.
// expect: kind=out-of-bounds access=read kernel=peek size=400 offset=400 modes=thorough
#include "kernels.h"

#include <gpuguard.h>

static void run(bool bug)
{
    int *pool;
    CHECK(cudaMalloc(&pool, MiB));
    gpuguard_declare(pool + 1024, 400, 112, nullptr);         // @alloc
    LAUNCH(peek, 1, 1, 0, pool, pool + 1024, bug ? 100 : 99); // @launch
    CHECK(cudaDeviceSynchronize());
}
