// Annotations that make no sense get a note, and the program runs on.
// variant null: note="HeapRegister call.*RegionsRegister call.*Resize.*Unregister.*RegionsName"
// variant wild: note="HeapRegister call.*ASCII.*RegionsRegister call" no_emulator="no safe reads"
// variant sizes: note="not inside a live.*no region starts.*crosses the heap.*not in a heap"
// variant overlap: note="overlaps another"
// variant resize: note="had not been registered"
#include "annotations.h"

#include <sys/mman.h>

static void pass_everywhere(const void *pointer)
{
    nvtxMemHeapRegister(domain(), (const nvtxMemHeapDesc_t *)pointer);
    nvtxMemRegionsRegister(domain(), (const nvtxMemRegionsRegisterBatch_t *)pointer);
    nvtxMemRegionsResize(domain(), (const nvtxMemRegionsResizeBatch_t *)pointer);
    nvtxMemRegionsUnregister(domain(), (const nvtxMemRegionsUnregisterBatch_t *)pointer);
    nvtxMemRegionsName(domain(), (const nvtxMemRegionsNameBatch_t *)pointer);
    nvtxMemHeapReset(domain(), (nvtxMemHeapHandle_t)pointer);
    nvtxMemHeapUnregister(domain(), (nvtxMemHeapHandle_t)pointer);
}

static void run(bool)
{
    nvtxMemHeapHandle_t heap;
    int *pool = new_pool(&heap);
    add_region(heap, pool, 400);
    if (variant("null")) {
        pass_everywhere(nullptr);
    } else if (variant("wild")) {
        void *wild = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        nvtxMemHeapDesc_t description = heap_of((nvtxMemVirtualRangeDesc_t *)wild);
        nvtxMemHeapRegister(domain(), &description);
        name_region(pool, (const char *)wild);
        nvtxMemVirtualRangeDesc_t range = {400, pool + 1024};
        auto batch = batch_of(heap, &range, 1);
        batch.regionHandleElementsOut = (nvtxMemRegionHandle_t *)wild;
        nvtxMemRegionsRegister(domain(), &batch);
        batch = batch_of(heap, (nvtxMemVirtualRangeDesc_t *)wild, SIZE_MAX);
        nvtxMemRegionsRegister(domain(), &batch);
        pass_everywhere(wild);
    } else if (variant("sizes")) {
        add_heap(pool, SIZE_MAX);
        add_heap(pool, 0);
        add_heap(&heap, sizeof heap);
        remove_region(pool + 1);
        remove_region((void *)UINTPTR_MAX);
        add_region(heap, pool + 100, SIZE_MAX);
        add_region(heap, (void *)UINTPTR_MAX, 2);
    } else if (variant("overlap")) {
        add_region(heap, pool + 50, 400);
    } else {
        resize_region(pool + 100, 400);
    }
    // Any of those calls may have been meant to hand this out.
    LAUNCH(poke, 1, 1, 0, pool, 100);
    EXPECT(fetch(pool + 100) == 1);
}
