/* Allocates and frees device buffers: chooses their protection, and keeps the accounts. */
#include "heap/heap.h"

#include "heap/bounds.h"
#include "heap/cache.h"
#include "heap/canaries.h"
#include "heap/declared.h"
#include "heap/graph_owner.h"
#include "heap/packed.h"
#include "heap/pinned.h"
#include "heap/pool.h"
#include "heap/tracked.h"
#include "model/busy.h"
#include "record/journal.h"

#include <utlist.h>

#define LARGEST_BUFFER (4096 * GIB)

/* Unmapping and the new view that it makes necessary cost up to 0.4 ms beside running kernels. */
static struct allowance prompt_unmaps = {.burst = 1024, .interval = 100 * MILLISECONDS};
static struct allowance racing_unmaps = {.burst = 1024, .interval = 100 * MILLISECONDS};
static uint64_t held_frees;
static bool freed_but_mapped;

struct allocation *heap_occupy(struct block *block, struct slot *slot,
                               struct record_allocation facts)
{
    facts.address = slot->base + block->layout.offset;
    facts.size = block->layout.size;
    block_evict(block);
    struct allocation *allocation = shadow_create(slot, block->device, facts);
    allocation->block = block;
    block->tenant = allocation;
    shadow_hold(allocation);
    bounds_occupy(block, slot);
    return allocation;
}

static void account(struct allocation *allocation, bool add)
{
    const struct layout *layout = &allocation->block->layout;
    struct device *device = allocation->device;
    uint64_t sign = add ? 1 : UINT64_MAX;
    device->live_bytes += sign * layout->bytes;
    uint64_t needed = layout->bytes - layout->surplus;
    device->needed_bytes += sign * needed;
    device->peak_bytes = most(device->peak_bytes, device->needed_bytes);
    if (allocation->block->kind == BLOCK_GUARDED)
        device->overhead += sign * (needed - layout->size);
    if (allocation->pool)
        pool_account(allocation->pool, sign * layout->size, sign * layout->bytes);
}

static struct block *create_block(const struct heap_request *request, enum block_kind kind,
                                  struct layout layout)
{
    CUstreamCaptureMode mode = driver_relax_capture_mode();
    cache_make_room(request->device, layout.bytes);
    struct block *block = kind == BLOCK_GUARDED
                              ? block_create_guarded(request->device, layout)
                              : packed_create(request->device, request->context, layout);
    driver_restore_capture_mode(mode);
    return block;
}

/* The last tenant's canaries are checked before the block changes hands, or the next would get the
 * blame. That lets go of the state lock. */
static struct block *reuse_block(const struct heap_request *request, enum block_kind kind,
                                 struct layout layout)
{
    /* A graph runs in any stream, and --thorough sees a change of bounds at once. */
    struct stream *stream = request->owner || bounds_table ? NULL : request->stream;
    struct block *block = cache_choose(request->device, kind, layout, stream);
    if (block && stream && block->owes_check) {
        state_unlock();
        stream_lock(stream);
        canaries_flush(stream, 0);
        stream_unlock(stream);
        state_lock();
        block = cache_choose(request->device, kind, layout, stream);
    }
    if (!block || block->owes_check)
        return NULL;
    cache_remove(block);
    return block;
}

/* A framework that believes it is using cuMemAlloc gives peer access only to contexts. */
static bool follows_context_peers(const struct pool *pool)
{
    return !pool || state.pools_split;
}

static uint64_t peers_of(const struct device *device, const struct pool *pool)
{
    return (pool ? pool->peers : 0) | (follows_context_peers(pool) ? device->peers : 0);
}

static struct allocation *place(const struct heap_request *request, enum block_kind kind,
                                struct layout layout)
{
    struct block *block = reuse_block(request, kind, layout);
    if (!block && !(block = create_block(request, kind, layout)))
        return NULL;
    uint64_t peers = request->peers | peers_of(request->device, request->pool);
    struct slot *view = block_next_view(block, peers);
    if (!view) {
        block_destroy(block);
        block_collect();
        return NULL;
    }
    block_set_layout(block, layout_stretched(layout, block->layout.bytes));
    struct allocation *allocation =
        heap_occupy(block, view,
                    (struct record_allocation){
                        .kind = (uint8_t)request->kind,
                        .protection = kind == BLOCK_GUARDED ? PROTECTION_GUARD : PROTECTION_CANARY,
                        .peers = peers,
                        .stack = request->stack,
                    });
    if (request->kind == ALLOCATION_DEVICE || (block->chunk && block->chunk->context))
        allocation->context = request->context;
    allocation->pool = request->pool;
    account(allocation, true);
    return allocation;
}

static struct allocation *place_as_well_as_possible(const struct heap_request *request)
{
    struct device *device = request->device;
    uint64_t align = most(request->align, settings.align);
    struct layout guarded = layout_guarded(request->size, align, ARENA_PAGE);
    struct layout packed = layout_packed(request->size, align);
    bool small = packed.bytes <= PACKED_LARGEST_CELL;
    bool affordable = device->overhead + guarded.bytes - guarded.size <= settings.max_overhead;

    struct allocation *allocation = NULL;
    if (device->can_map && ((affordable && !arena_nearly_full()) || !small))
        allocation = place(request, BLOCK_GUARDED, guarded);
    if (allocation || (device->can_map && !small))
        return allocation;
    static bool noted;
    if (device->can_map && !affordable && !noted)
        noted = journal_note("Some small buffers have only canaries, which miss reads: their guard "
                             "pages would have cost more than --max-overhead.");
    static bool noted_space;
    if (affordable && arena_nearly_full() && !noted_space)
        noted_space = journal_note("Some small buffers have only canaries, which miss reads: "
                                   "address space for their guard pages ran short.");
    return place(request, BLOCK_PACKED, packed);
}

CUdeviceptr heap_allocate(const struct heap_request *request)
{
    if (request->size > LARGEST_BUFFER)
        return 0;
    state_lock();
    struct allocation *allocation = request->owner ? graph_owner_reuse(request) : NULL;
    if (!allocation)
        allocation = place_as_well_as_possible(request);
    if (allocation && request->owner)
        graph_owner_add(request->owner, allocation);
    CUdeviceptr address = allocation ? allocation->facts.address : 0;
    state_unlock();
    return address;
}

/* Its slot, its block and being live each hold an allocation. Any more are graphs. */
static bool held_by_graph(const struct allocation *allocation)
{
    return allocation->holds > 3;
}

/* The driver gives a large buffer back when it is freed outright, and so do we. */
static void free_block(struct allocation *allocation, struct fence after, bool held)
{
    struct block *block = allocation->block;
    account(allocation, false);
    block->freed = allocation->slot->freed = after;
    block->free_serial = allocation->slot->free_serial =
        after.stream && state.pools_split ? busy_count_free() : 0;
    if (!after.stream || held)
        block_unmap_view_later(allocation->slot);
    if (!after.stream && block->kind == BLOCK_PACKED)
        bounds_poison(allocation->facts.address, least(allocation->facts.size, 16 * KIB), true);
    if (block->exported || (!after.stream && block->layout.bytes > ARENA_PAGE))
        block_destroy(block);
    else
        cache_put(block, after.stream);
}

void heap_free(struct allocation *allocation, struct fence after, enum allocation_state how,
               uint32_t stack)
{
    struct slot *slot = allocation->slot;
    bool held = held_by_graph(allocation);
    held_frees += held;
    declared_release_within(allocation, stack);
    shadow_mark_freed(allocation, how, stack);

    if (allocation->facts.protection == PROTECTION_NONE) {
        tracked_release(slot);
    } else if (allocation->facts.kind == ALLOCATION_IMPORTED) {
        arena_unmap(slot);
    } else if (allocation->facts.kind == ALLOCATION_PINNED) {
        pinned_release(allocation);
    } else {
        free_block(allocation, after, held);
    }
}

/* A free that may be racing another stream has an allowance that ordinary ones cannot use up. */
static bool wants_prompt_unmap(const struct block *block, const struct stream *stream)
{
    bool may_race = !state.pools_split && !fence_precedes(block->user, stream);
    return settings.unmap == UNMAP_PROMPT || allowance_take(&prompt_unmaps, 1) ||
           (may_race && allowance_take(&racing_unmaps, 1));
}

void heap_free_in_order(struct allocation *allocation, struct stream *stream, uint32_t stack)
{
    state_lock();
    struct block *block = allocation->block;
    bool must_flush = block->exported || held_by_graph(allocation);
    canaries_request_last(stream, allocation);
    if (block->kind == BLOCK_GUARDED && wants_prompt_unmap(block, stream))
        must_flush = true;
    struct slot *slot = allocation->slot;
    bool stays_mapped = block->kind == BLOCK_GUARDED && !must_flush;
    /* No other thread can queue the marker that would let a large block go. */
    bool must_mark = stream->key.thread && block->layout.bytes > ARENA_PAGE;
    heap_free(allocation, fence_next(stream), ALLOCATION_FREED, stack);
    if (must_flush)
        block_unmap_view_later(slot);
    if (stays_mapped && bounds_table && !busy_any(allocation->device))
        bounds_allow(slot, 0, 0);
    freed_but_mapped |= stays_mapped;
    must_flush |= must_mark || stream->window_size >= 2 * CANARY_TASKS;
    state_unlock();

    if (must_flush) {
        stream_lock(stream);
        canaries_flush(stream, 0);
        stream_unlock(stream);
    }
}

/* A fault may have kept canaries from being written, so the survivors get theirs again. */
static void rearm(struct block *block)
{
    struct layout layout = block->layout;
    block->layout.size = 0;
    block_set_layout(block, layout);
}

void heap_leave_context(struct context *context)
{
    context_forget(context);
    for (uint32_t i = 0; i < context->stream_count; i++)
        stream_retire(context->streams[i]);
}

static bool has_context(const struct device *device)
{
    const struct context *context = contexts;
    while (context && (context->ended || context->device != device))
        context = context->next;
    return context != NULL;
}

void heap_end_context(struct context *context, uint32_t stack)
{
    heap_leave_context(context);
    state_lock();
    struct device *device = context->device;
    struct allocation *allocation, *next;
    DL_FOREACH (device->live, allocation) {
        if (allocation->context == context)
            declared_release_within(allocation, stack);
    }
    DL_FOREACH_SAFE (device->live, allocation, next) {
        if (allocation->context == context && !allocation->graph_owners)
            heap_free(allocation, (struct fence){0}, ALLOCATION_RESET, stack);
        else if (context->error && allocation->block && allocation->block->kind <= BLOCK_PACKED)
            rearm(allocation->block);
    }
    if (!has_context(device))
        device->peers = 0;
    pool_forget_current();
    graph_owner_collect();
    cache_trim(device, 0);
    canaries_overdue(context);
    block_collect();
    packed_forget(context);
    state_unlock();
}

static void set_peers(struct allocation *allocation, uint64_t peers)
{
    allocation->facts.peers = peers;
    if (allocation->block && allocation->block->chunk)
        packed_share(allocation->block->chunk, peers);
    else
        arena_set_peers(allocation->slot, peers);
}

void heap_lend(struct allocation *allocation, const struct device *device)
{
    allocation->lent_to |= UINT64_C(1) << device->ordinal;
    set_peers(allocation, allocation->facts.peers | allocation->lent_to);
}

void heap_update_peers(struct device *device)
{
    struct allocation *allocation;
    DL_FOREACH (device->live, allocation) {
        struct block *block = allocation->block;
        bool mapped =
            block ? block->kind <= BLOCK_PACKED : allocation->facts.kind == ALLOCATION_IMPORTED;
        if (mapped && allocation->slot && (!allocation->graph_owners || allocation->pool))
            set_peers(allocation, peers_of(device, allocation->pool) | allocation->lent_to);
    }
}

void heap_collect(uint64_t age)
{
    graph_owner_collect();
    for (struct context *context = contexts; context; context = context->next)
        cache_trim(context->device, age);
    block_collect();
}

bool heap_unmaps_late(void)
{
    return freed_but_mapped || arena_unmap_fence().stream;
}

uint64_t heap_held_frees(void)
{
    return held_frees;
}
