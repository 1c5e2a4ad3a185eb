// The same size is allocated again, so without gpuguard the stale pointer still works.
// expect: kind=use-after-free access=write kernel=poke size=4096 offset=40 argument=0 error=700
// expect: no_hint=race,graph
#include "kernels.h"

static void run(bool bug)
{
    int *stale, *fresh;
    CHECK(cudaMalloc(&stale, 4096)); // @alloc
    CHECK(cudaFree(stale));          // @free
    CHECK(cudaMalloc(&fresh, 4096));
    LAUNCH(poke, 1, 1, 0, bug ? stale : fresh, 10); // @launch
    EXPECT(fetch(fresh + 10) == 1);
}
