/* Frees buffers: decides whether a block is cached, and how soon the freed address is unmapped. */
#include "heap/heap.h"

#include "base/state.h"
#include "heap/bounds.h"
#include "heap/canaries.h"
#include "heap/nested.h"
#include "heap/pinned.h"
#include "heap/private/accounts.h"
#include "heap/private/cache.h"
#include "heap/private/mapper.h"
#include "heap/private/supply.h"
#include "heap/tracked.h"
#include "model/busy.h"
#include "model/log.h"
#include "record/journal.h"

/* Unmapping and the new view that it makes necessary cost up to 0.4 ms beside running kernels. So
 * the first allowance refills only while the program frees seldom, and the second is for buffers
 * that another stream may still use. The rest stay mapped until a launch or a graph is given them,
 * or their memory has long been idle. */
static struct allowance prompt_unmaps = {.burst = 1024, .interval = 100 * MILLISECONDS};
static struct allowance racing_unmaps = {.burst = 1024, .interval = 100 * MILLISECONDS};
static bool freed_but_mapped;

/* The driver gives a large buffer back when it is freed outright, and so do we. */
static void free_block(struct allocation *allocation, struct fence after)
{
    struct block *block = allocation->block;
    accounts_remove(allocation);
    block->freed = allocation->slot->freed = after;
    block->free_serial = allocation->slot->free_serial =
        after.stream && state.pools_split ? busy_count_free() : 0;
    if (!after.stream || allocation->graph_holds)
        supply_unmap_view_later(allocation->slot);
    if (!after.stream && block->kind == BLOCK_PACKED)
        bounds_poison(allocation->facts.address, least(allocation->facts.size, 16 * KIB), true);
    if (block->exported || (!after.stream && block->layout.bytes > GPU_PAGE))
        supply_destroy(block);
    else
        cache_put(block, after.stream);
}

static void free_in(struct stream *stream, struct allocation *allocation, struct fence after,
                    enum allocation_state how, uint32_t stack)
{
    log_count(stream);
    if (allocation->facts.protection == PROTECTION_NONE) {
        tracked_free(allocation, how, stack);
        return;
    }
    if (allocation->has_declarations)
        nested_release_within(allocation, stack);
    allocation_mark_freed(allocation, how, stack);
    if (allocation->facts.kind == ALLOCATION_IMPORTED || allocation->scratch)
        mapper_unmap_later(allocation->slot);
    else if (allocation->facts.kind == ALLOCATION_PINNED)
        pinned_release(allocation);
    else
        free_block(allocation, after);
}

void heap_free(struct allocation *allocation, struct fence after, enum allocation_state how,
               uint32_t stack)
{
    free_in(NULL, allocation, after, how, stack);
}

static bool wants_prompt_unmap(const struct block *block, const struct stream *stream)
{
    bool may_race = !state.pools_split && !fence_precedes(block->user, stream);
    return settings.unmap == UNMAP_PROMPT || allowance_take_or_empty(&prompt_unmaps) ||
           (may_race && allowance_take_or_empty(&racing_unmaps));
}

void heap_free_in_order(struct allocation *allocation, struct stream *stream, uint32_t stack)
{
    struct block *block = allocation->block;
    struct slot *slot = allocation->slot;
    canaries_request_last(stream, allocation);
    bool guarded = block_has_views(block);
    bool prompt = (guarded && wants_prompt_unmap(block, stream)) || block->exported ||
                  allocation->graph_holds;
    /* No other thread can queue the marker that would let a large block go. */
    bool must_mark = stream->key.thread && block->layout.bytes > GPU_PAGE;
    free_in(stream, allocation, fence_next(stream), ALLOCATION_FREED, stack);
    if (prompt)
        supply_unmap_view_later(slot);
    if (guarded && !prompt) {
        freed_but_mapped = true;
        if (bounds_table && !busy_any(allocation->device))
            bounds_allow(slot->start, slot->span, 0, 0);
    }
    bool must_flush = prompt || must_mark || canaries_due(stream) >= 2 * CANARY_TASKS;
    if (must_flush)
        canaries_flush(stream, 0);
}

bool heap_unmaps_late(void)
{
    const struct slot *waiting = mapper_last_to_unmap();
    return freed_but_mapped || (waiting && waiting->freed.stream);
}
