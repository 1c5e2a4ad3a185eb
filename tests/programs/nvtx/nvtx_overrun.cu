// A kernel leaves a region of a pool that is annotated through NVTX.
// expect: kind=out-of-bounds access=write kernel=poke size=400 offset=400 argument=0
// expect: text=weights modes=thorough
// variant after:
// variant before: offset=-4
// variant far: offset=16000
// variant grown: size=800 offset=800
// variant shrunk: size=200 offset=200
// variant slack: options=--slack=16 offset=416
#include "annotations.h"

static void run(bool bug)
{
    nvtxMemHeapHandle_t heap;
    int *pool = new_pool(&heap), *weights = pool + 1024;
    nvtxMemVirtualRangeDesc_t ranges[] = {{400, pool}, {400, weights}};
    auto batch = batch_of(heap, ranges, 2);
    nvtxMemRegionsRegister(domain(), &batch); // @alloc
    name_region(weights, "weights");

    long count = variant("grown") ? 200 : variant("shrunk") ? 50 : 100;
    if (count != 100)
        resize_region(weights, count * sizeof(int));
    long last = count - 1 + (variant("slack") ? 4 : 0);
    long index = variant("before") ? -bug : variant("far") && bug ? 4000 : last + bug;
    LAUNCH(poke, 1, 1, 0, weights, index); // @launch
    CHECK(cudaDeviceSynchronize());
}
