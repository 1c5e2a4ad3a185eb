/* A pool's NVTX calls. */
#pragma once

#include "kernels.h"

#include <nvtx3/nvToolsExtMem.h>

template <typename Description> Description describe()
{
    Description description = {};
    description.extCompatID = NVTX_EXT_COMPATID_MEM;
    description.structSize = sizeof description;
    return description;
}

inline nvtxDomainHandle_t domain()
{
    static nvtxDomainHandle_t created = nvtxDomainCreateA("pool");
    return created;
}

inline nvtxMemHeapDesc_t heap_of(const nvtxMemVirtualRangeDesc_t *range)
{
    auto heap = describe<nvtxMemHeapDesc_t>();
    heap.usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR;
    heap.type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
    heap.typeSpecificDescSize = sizeof *range;
    heap.typeSpecificDesc = range;
    return heap;
}

inline nvtxMemRegionsRegisterBatch_t batch_of(nvtxMemHeapHandle_t heap,
                                              const nvtxMemVirtualRangeDesc_t *ranges, size_t count)
{
    auto batch = describe<nvtxMemRegionsRegisterBatch_t>();
    batch.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
    batch.heap = heap;
    batch.regionCount = count;
    batch.regionDescElementSize = sizeof *ranges;
    batch.regionDescElements = ranges;
    return batch;
}

inline nvtxMemHeapHandle_t add_heap(const void *start, size_t size)
{
    nvtxMemVirtualRangeDesc_t range = {size, start};
    nvtxMemHeapDesc_t heap = heap_of(&range);
    return nvtxMemHeapRegister(domain(), &heap);
}

inline nvtxMemRegionHandle_t add_region(nvtxMemHeapHandle_t heap, const void *start, size_t size)
{
    nvtxMemVirtualRangeDesc_t range = {size, start};
    nvtxMemRegionHandle_t handle = nullptr;
    auto batch = batch_of(heap, &range, 1);
    batch.regionHandleElementsOut = &handle;
    nvtxMemRegionsRegister(domain(), &batch);
    return handle;
}

inline void resize_region(const void *start, size_t size)
{
    nvtxMemVirtualRangeDesc_t range = {size, start};
    auto batch = describe<nvtxMemRegionsResizeBatch_t>();
    batch.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
    batch.regionDescCount = 1;
    batch.regionDescElementSize = sizeof range;
    batch.regionDescElements = &range;
    nvtxMemRegionsResize(domain(), &batch);
}

inline void remove_region(const void *reference, uint32_t type = NVTX_MEM_REGION_REF_TYPE_POINTER)
{
    nvtxMemRegionRef_t region = {reference};
    auto batch = describe<nvtxMemRegionsUnregisterBatch_t>();
    batch.refType = type;
    batch.refCount = 1;
    batch.refElementSize = sizeof region;
    batch.refElements = &region;
    nvtxMemRegionsUnregister(domain(), &batch);
}

inline void name_region(const void *start, const char *name)
{
    nvtxMemRegionNameDesc_t label = {};
    label.regionRefType = NVTX_MEM_REGION_REF_TYPE_POINTER;
    label.nameType = NVTX_MESSAGE_TYPE_ASCII;
    label.region.pointer = start;
    label.name.ascii = name;
    auto batch = describe<nvtxMemRegionsNameBatch_t>();
    batch.regionCount = 1;
    batch.regionElementSize = sizeof label;
    batch.regionElements = &label;
    nvtxMemRegionsName(domain(), &batch);
}

/* One MiB, registered as a heap. */
inline int *new_pool(nvtxMemHeapHandle_t *heap)
{
    int *pool;
    CHECK(cudaMalloc(&pool, MiB));
    *heap = add_heap(pool, MiB);
    return pool;
}
