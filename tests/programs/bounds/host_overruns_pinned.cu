// Host code writes one byte past pinned memory, and no kernel runs afterwards.
// expect: kind=out-of-bounds access=write size=1000 offset=1000
// variant freed:
// variant kept:
#include "kernels.h"

static void run(bool bug)
{
    char *pinned;
    CHECK(cudaMallocHost((void **)&pinned, 1000)); // @alloc
    if (variant("freed")) {
        LAUNCH(poke, 1, 1, 0, (int *)pinned, 0);
        CHECK(cudaDeviceSynchronize());
    }
    pinned[bug ? 1000 : 999] = 1;
    if (variant("freed"))
        CHECK(cudaFreeHost(pinned));
}
