/* Memory pools and stream-ordered allocation. A pool caches nothing. */
#include "sim.h"

#include <sys/mman.h>

struct CUmemPoolHandle_st {
    CUdevice device;
    unsigned guests; /* a bit for each other device with access */
    uint64_t used, most_used, threshold;
    struct CUmemPoolHandle_st *next;
};

static struct CUmemPoolHandle_st defaults[MAX_DEVICES];
static CUmemoryPool chosen[MAX_DEVICES], created;

bool pool_allows(CUmemoryPool pool, CUdevice device)
{
    return pool->device == device || pool->guests >> device & 1;
}

void pool_refund(CUmemoryPool pool, size_t size)
{
    pool->used -= size;
}

static CUmemoryPool default_pool(CUdevice device)
{
    defaults[device].device = device;
    return &defaults[device];
}

static CUmemoryPool current_pool(CUdevice device)
{
    return chosen[device] ?: default_pool(device);
}

static CUmemoryPool create(CUdevice device)
{
    CUmemoryPool pool = sim_new(sizeof *pool);
    pool->device = device;
    LL_PREPEND(created, pool);
    return pool;
}

static CUresult allocate(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream)
{
    if (size == 0)
        return ANSWER(address, 0);
    CUresult error = memory_allocate(address, size, POOLED, pool->device);
    if (error == CUDA_ERROR_OUT_OF_MEMORY && !stream->capture) {
        /* Stands in for reusing memory whose free is queued on this stream. */
        error = stream_synchronize(stream) ?: memory_allocate(address, size, POOLED, pool->device);
    }
    if (error)
        return error;
    region_find(*address)->pool = pool;
    pool->used += size;
    if (pool->used > pool->most_used)
        pool->most_used = pool->used;
    return stream_submit(stream, &(struct work){.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC});
}

/* A graph's memory is kept for its replays, so a captured free is a node that does nothing. */
static CUresult release(CUdeviceptr address, CUstream stream)
{
    const struct region *region = region_find(address);
    if (!address)
        return CUDA_SUCCESS;
    if (!region || region->start != address ||
        (region->kind != POOLED && region->kind != DEVICE && region->kind != IMPORTED))
        return CUDA_ERROR_INVALID_VALUE;
    struct work work = {CU_GRAPH_NODE_TYPE_MEM_FREE, .freed = stream->capture ? 0 : address};
    return stream_submit(stream, &work);
}

static CUresult get_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
        return ANSWER((uint64_t *)value, pool->threshold);
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
        return ANSWER((uint64_t *)value, pool->used);
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
        return ANSWER((uint64_t *)value, pool->most_used);
    default:
        return ANSWER((int *)value, 1);
    }
}

static void set_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, const uint64_t *value)
{
    if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        pool->threshold = *value;
    if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH)
        pool->most_used = pool->used;
}

static void set_access(CUmemoryPool pool, const CUmemAccessDesc *access, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        unsigned bit = 1U << access[i].location.id;
        pool->guests = access[i].flags ? pool->guests | bit : pool->guests & ~bit;
    }
}

static CUresult check(CUmemoryPool pool)
{
    return REQUIRE(pool, INVALID_VALUE);
}

API(cuDeviceGetDefaultMemPool, (CUmemoryPool * pool, CUdevice device),
    device_check(device) ?: ANSWER(pool, default_pool(device)))
API(cuDeviceGetMemPool, (CUmemoryPool * pool, CUdevice device),
    device_check(device) ?: ANSWER(pool, current_pool(device)))
API(cuDeviceSetMemPool, (CUdevice device, CUmemoryPool pool),
    device_check(device) ?: check(pool) ?: DO(chosen[device] = pool))
API(cuMemPoolCreate, (CUmemoryPool * pool, const CUmemPoolProps *properties),
    device_check(properties->location.id) ?: ANSWER(pool, create(properties->location.id)))
API(cuMemPoolExportToShareableHandle,
    (void *file, CUmemoryPool pool, IGNORE CUmemAllocationHandleType type,
     IGNORE unsigned long long flags),
    check(pool) ?: ANSWER((int *)file, memfd_create("simulated-pool", MFD_CLOEXEC)))
API(cuMemPoolImportFromShareableHandle,
    (CUmemoryPool * pool, IGNORE void *file, IGNORE CUmemAllocationHandleType type,
     IGNORE unsigned long long flags),
    ANSWER(pool, create(0)))
API(cuMemPoolDestroy, (CUmemoryPool pool), check(pool))
API(cuMemPoolTrimTo, (CUmemoryPool pool, IGNORE size_t size), check(pool))
API(cuMemPoolGetAttribute, (CUmemoryPool pool, CUmemPool_attribute attribute, void *value),
    check(pool) ?: get_attribute(pool, attribute, value))
API(cuMemPoolSetAttribute, (CUmemoryPool pool, CUmemPool_attribute attribute, void *value),
    check(pool) ?: DO(set_attribute(pool, attribute, value)))
API(cuMemPoolSetAccess, (CUmemoryPool pool, const CUmemAccessDesc *access, size_t count),
    check(pool) ?: DO(set_access(pool, access, count)))
API_PTSZ(cuMemAllocAsync, (CUdeviceptr * address, size_t size, CUstream stream),
         stream_find(&stream)
             ?: allocate(address, size, current_pool(stream->context->device), stream))
API_PTSZ(cuMemAllocFromPoolAsync,
         (CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream),
         stream_find(&stream) ?: check(pool) ?: allocate(address, size, pool, stream))
API_PTSZ(cuMemFreeAsync, (CUdeviceptr address, CUstream stream),
         stream_find(&stream) ?: release(address, stream))
