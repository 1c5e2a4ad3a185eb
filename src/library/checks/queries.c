/* What the program may ask or say about a buffer, apart from using it. */
#include "checks/queries.h"

#include "heap/reclaim.h"

#include <stdlib.h>
#include <string.h>

enum place queries_locate(uint64_t address, struct allocation *copy)
{
    state_lock();
    const struct allocation *allocation = heap_find(address);
    enum place place = PLACE_NOT_OURS;
    if (allocation && allocation->facts.protection != PROTECTION_NONE) {
        *copy = *allocation;
        place = allocation_live(allocation) && allocation_contains(allocation, address)
                    ? PLACE_INSIDE
                    : PLACE_OUTSIDE;
    }
    state_unlock();
    return place;
}

void queries_set_sync_memops(uint64_t address, bool on)
{
    state_lock();
    struct allocation *allocation = heap_find(address);
    if (allocation)
        allocation->sync_memops = on;
    state_unlock();
}

bool queries_set_name(uint64_t address, const char *name)
{
    state_lock();
    struct allocation *allocation = heap_find_innermost(address);
    /* An address that is only beside an annotated region stands for the pool. */
    if (allocation && address - allocation->facts.territory >= allocation->facts.territory_size)
        allocation = heap_find(address);
    bool found = allocation && allocation_live(allocation);
    if (found) {
        free(allocation->name);
        allocation->name = name ? strndup(name, QUERIES_NAME_LIMIT) : NULL;
    }
    state_unlock();
    return found;
}

/* The driver is asked first, so that a block which leaves the cache meanwhile is not counted twice.
 */
CUresult queries_memory(size_t *available, size_t *total, __typeof__(cuMemGetInfo_v2) *ask)
{
    const struct context *context = context_current();
    reclaim_freed();
    CUresult result = ask(available, total);
    if (result == CUDA_SUCCESS && context && available) {
        state_lock();
        *available += heap_usage(context->device).cached;
        state_unlock();
    }
    return result;
}
