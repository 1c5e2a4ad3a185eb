// A kernel reads a region that its pool has taken back. In the twin it is handed out again first.
// expect: kind=use-after-free access=read kernel=peek size=400 offset=40 argument=1 modes=thorough
// variant pointer:
// variant handle:
// variant reset:
#include "annotations.h"

static void run(bool bug)
{
    nvtxMemHeapHandle_t heap;
    int *result, *values = new_pool(&heap) + 1024;
    CHECK(cudaMalloc(&result, sizeof *result));
    nvtxMemRegionHandle_t handle = add_region(heap, values, 400);
    LAUNCH(fill, 1, 100, 0, values, 100);
    if (variant("reset"))
        nvtxMemHeapReset(domain(), heap); // @free:reset
    else if (variant("handle"))
        remove_region(handle, NVTX_MEM_REGION_REF_TYPE_HANDLE); // @free:handle
    else
        remove_region(values); // @free:pointer
    if (!bug)
        add_region(heap, values + 8, 40);
    LAUNCH(peek, 1, 1, 0, result, values, 10); // @launch
    EXPECT(fetch(result) == 10);
}
