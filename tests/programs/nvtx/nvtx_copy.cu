// A memset leaves a region of an annotated pool, or starts in one that has been unregistered.
// expect: access=write size=400 error=1 text=weights note="only copies and memsets" thorough.note=
// variant overrun: kind=out-of-bounds offset=400
// variant freed: kind=use-after-free offset=0
#include "annotations.h"

static void run(bool bug)
{
    nvtxMemHeapHandle_t heap;
    int *weights = new_pool(&heap) + 1024;
    add_region(heap, weights, 400); // @alloc
    name_region(weights, "weights");
    if (bug && variant("freed"))
        remove_region(weights);                                           // @free:freed
    CHECK(cudaMemset(weights, 1, bug && variant("overrun") ? 404 : 400)); // @call
    EXPECT(fetch(weights + 99) == 0x01010101);
}
