/* Allocates device buffers: chooses their protection, and finds each a block and an address. */
#include "heap/heap.h"

#include "base/state.h"
#include "heap/bounds.h"
#include "heap/canaries.h"
#include "heap/graph_owner.h"
#include "heap/pool.h"
#include "heap/private/accounts.h"
#include "heap/private/arena.h"
#include "heap/private/cache.h"
#include "heap/private/sites.h"
#include "heap/private/supply.h"
#include "heap/reclaim.h"
#include "model/log.h"
#include "record/journal.h"

#define LARGEST_BUFFER (4096 * GIB)

static struct block *create_block(const struct heap_request *request,
                                  const struct cache_request *wanted)
{
    bool evicted = false;
    uint64_t bytes = cache_make_room(wanted, &evicted);
    bool cached = cache_usage(wanted->device)->cached > 0;
    if (evicted)
        supply_collect();
    struct block *block = supply_create(wanted->kind, wanted->device, request->context, bytes);
    if (!block && bytes > wanted->layout.bytes)
        block = supply_create(wanted->kind, wanted->device, request->context, wanted->layout.bytes);
    if (block && cached && block->layout.bytes >= GPU_PAGE &&
        request->context->device == wanted->device)
        reclaim_for_room(request->context, &(size_t){0}, &(size_t){0});
    return block;
}

/* The last tenant's canaries are checked before the block changes hands, or the next would get the
 * blame. The same launch writes the next one's. */
static struct block *reuse_block(const struct heap_request *request,
                                 const struct cache_request *wanted)
{
    struct block *block = cache_choose(wanted);
    for (int tries = 0; block && block->owes_check && tries < 2; tries++) {
        block->wanted = layout_stretched(wanted->layout, block->layout.bytes);
        canaries_flush(request->stream, 0);
        block = cache_choose(wanted);
    }
    if (!block || block->owes_check)
        return NULL;
    cache_remove(block);
    return block;
}

/* The peers can change while a view is being mapped. */
static struct slot *next_view(struct block *block, const struct heap_request *request,
                              uint64_t *peers)
{
    supply_turn_view(block);
    for (;;) {
        *peers = request->peers | pool_peers(request->pool, request->device);
        struct slot *view = supply_view(block, *peers);
        if (view || !supply_map_view(block, *peers))
            return view;
    }
}

/* A graph runs in any stream, and --thorough sees a change of bounds at once. */
static const struct stream *only_stream(const struct heap_request *request)
{
    return request->owner || bounds_table ? NULL : request->stream;
}

static __attribute__((noinline)) struct block *find_block(const struct heap_request *request,
                                                          enum block_kind kind, bool at_front)
{
    uint64_t align = most(request->align, settings.align);
    struct layout layout = kind == BLOCK_GUARDED  ? layout_guarded(request->size, align, GPU_PAGE)
                           : kind == BLOCK_SHARED ? layout_shared(request->size, align)
                                                  : layout_packed(request->size, align);
    struct cache_request wanted = {
        .device = request->device,
        .context = request->context,
        .stream = only_stream(request),
        .kind = kind,
        .layout = at_front ? layout_at_front(layout) : layout,
        .stack = request->stack,
        .quota = request->quota,
    };
    struct block *block = reuse_block(request, &wanted);
    if (!block && !(block = create_block(request, &wanted)))
        return NULL;
    block_set_layout(block, layout_stretched(wanted.layout, block->layout.bytes));
    block->is_usual = !at_front && !request->align;
    block->overhead = accounts_overhead(kind, &layout);
    return block;
}

static struct allocation *place(const struct heap_request *request, enum block_kind kind,
                                bool at_front)
{
    bool usual = !at_front && !request->align && only_stream(request);
    struct block *block = usual ? cache_take_same(request, kind) : NULL;
    if (block)
        block_set_layout(block, block->layout);
    else if (!(block = find_block(request, kind, at_front)))
        return NULL;
    uint64_t peers;
    struct slot *view = next_view(block, request, &peers);
    if (!view) {
        supply_destroy(block);
        supply_collect();
        return NULL;
    }
    struct allocation *allocation = block_occupy(
        block, view,
        (struct record_allocation){
            .kind = (uint8_t)request->kind,
            .protection = block_has_views(block) ? PROTECTION_GUARD : PROTECTION_CANARY,
            .peers = peers,
            .stack = request->stack,
        });
    if (request->kind == ALLOCATION_DEVICE || block->context)
        allocation->context = request->context;
    allocation->pool = request->pool;
    allocation->quota = request->quota;
    accounts_add(allocation);
    return allocation;
}

static void note_only_canaries(bool affordable, bool small)
{
    static bool noted_cost[2], noted_space;
    if (!affordable && !noted_cost[small])
        noted_cost[small] = journal_note(
            "Some %s buffers have only canaries: their guard pages would have cost more than "
            "--max-overhead. A kernel with no checked copy can read near them unseen.",
            small ? "small" : "large");
    if (affordable && arena_nearly_full() && !noted_space)
        noted_space = journal_note(
            "Some small buffers have only canaries: address space for their guard pages ran short. "
            "A kernel with no checked copy can read near them unseen.");
}

/* A framework's array has its front at the guard now and then, so that reads before it show too. */
static bool takes_turn_at_front(const struct heap_request *request)
{
    return settings.guard == GUARD_AUTO && state.pools_split && !settings.thorough &&
           request->kind == ALLOCATION_STREAM_ORDERED && sites_turn_is_due(request->stack);
}

static struct allocation *place_shared(const struct heap_request *request)
{
    static bool noted;
    if (!noted)
        noted = journal_note("Some small buffers share pages, so a kernel with no checked copy can "
                             "read near them unseen. Setting --max-overhead gives each its own.");
    return place(request, BLOCK_SHARED, false);
}

static struct allocation *place_as_well_as_possible(const struct heap_request *request)
{
    if (request->device->can_map) {
        bool at_front = takes_turn_at_front(request);
        bool small = request->size <= SMALL_BUFFER, affordable = accounts_can_guard(request);
        if (affordable && !(small && arena_nearly_full())) {
            struct allocation *allocation =
                accounts_should_share(request->device, request->size, request->stack)
                    ? place_shared(request)
                    : place(request, BLOCK_GUARDED, at_front);
            if (allocation || !small)
                return allocation;
        }
        note_only_canaries(affordable, small);
    }
    return place(request, BLOCK_PACKED, false);
}

CUdeviceptr heap_allocate(const struct heap_request *request)
{
    if (request->size > LARGEST_BUFFER)
        return 0;
    struct allocation *allocation = request->owner ? graph_owner_reuse(request) : NULL;
    if (!allocation)
        allocation = place_as_well_as_possible(request);
    if (!allocation)
        return 0;
    if (request->placeholder)
        allocation->tensor = (struct tensor_facts){request->placeholder, request->stream, NULL};
    if (request->owner)
        graph_owner_add(request->owner, allocation, request->stream);
    allocation->serial = log_count(request->owner ? NULL : request->stream);
    CUdeviceptr address = allocation->facts.address;
    if (request->stream)
        canaries_await_queueing(request->stream);
    return address;
}
