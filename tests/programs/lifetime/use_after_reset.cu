// A device reset frees every buffer.
// expect: kind=use-after-free access=write kernel=poke size=4096 offset=40 argument=0 error=700
#include "kernels.h"

static void run(bool bug)
{
    int *stale, *fresh;
    CHECK(cudaMalloc(&stale, 4096)); // @alloc
    LAUNCH(fill, 1, 32, 0, stale, 32);
    CHECK(cudaDeviceReset()); // @free
    CHECK(cudaMalloc(&fresh, 4096));
    LAUNCH(poke, 1, 1, 0, bug ? stale : fresh, 10); // @launch
    EXPECT(fetch(fresh + 10) == 1);
}
