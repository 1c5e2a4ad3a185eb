// With no budget for guard pages, or no virtual memory management, canaries still catch a write.
// expect: kind=out-of-bounds access=write kernel=poke size=1024 offset=1024 argument=0
// expect: guarded=0 canary_only=3
// variant no_budget: options=--max-overhead=0
// variant no_vmm: on=sim env=SIMCUDA_VMM=0 "note=virtual memory"
#include "kernels.h"

static void run(bool bug)
{
    int *before, *values, *after;
    CHECK(cudaMalloc(&before, 512));
    CHECK(cudaMalloc(&values, 1024)); // @alloc
    CHECK(cudaMalloc(&after, 512));
    LAUNCH(fill, 1, 128, 0, after, 128);
    LAUNCH(poke, 1, 1, 0, values, bug ? 256 : 255); // @launch
    EXPECT(fetch(after) == 0);
    CHECK(cudaFree(values));
}
