/* The sub-allocations that a program declares through gpuguard.h. */
#include "heap/declared.h"

#include "heap/annotated.h"
#include "heap/bounds.h"
#include "heap/canaries.h"
#include "heap/private/ranges.h"
#include "heap/private/supply.h"

static const char *problem_with(uint64_t address, uint64_t span)
{
    if (!heap_holder(address, 1))
        return "it is not inside a live CUDA allocation";
    if (!heap_holder(address, span))
        return "with its red zone it runs past the end of its CUDA allocation";
    if (ranges_overlapping(RANGES_DECLARED, address, span))
        return "with its red zone it overlaps another declared buffer";
    return NULL;
}

static void add(const struct allocation *outer, struct layout layout, uint64_t address,
                struct stream *stream, uint32_t stack)
{
    struct slot *slot = slot_create(address, layout.bytes, address, layout.bytes);
    ranges_insert(RANGES_DECLARED, slot);
    struct block *block = block_new(BLOCK_DECLARED, outer->device);
    block->inner = address;
    block->freed = fence_next(stream);
    block_set_layout(block, layout);
    block_occupy(block, slot,
                 (struct record_allocation){
                     .kind = ALLOCATION_DECLARED,
                     .protection = layout.back ? PROTECTION_CANARY : PROTECTION_NONE,
                     .peers = outer->facts.peers,
                     .stack = stack,
                 });
}

/* The red zone is written at once: later, the pool may have given those bytes to someone else. */
const char *declared_add(uint64_t address, uint64_t size, uint64_t red_zone, struct stream *stream,
                         uint32_t stack)
{
    if (size + red_zone < size)
        return "its size is impossible";
    stream_lock(stream);
    bool usable = stream_usable(stream);
    state_lock();
    const struct allocation *outer = heap_find(address);
    const char *problem = problem_with(address, size + red_zone);
    if (!problem) {
        struct layout layout = {.bytes = size + red_zone, .size = size};
        if (usable && outer->device == stream->context->device)
            layout.back = (uint16_t)least(red_zone, CANARY_WIDTH);
        add(outer, layout, address, stream, stack);
        /* A kernel that was not waited for may still have a right to those bytes. */
        if (bounds_table && streams_wait_for_host())
            bounds_poison(address + size, layout.back, false);
    }
    state_unlock();
    if (usable && !problem)
        canaries_arm(stream);
    stream_unlock(stream);
    return problem;
}

static void forget(struct slot *slot, const struct stream *stream, uint32_t stack)
{
    struct allocation *allocation = slot->allocation;
    /* A check in another stream may run after the pool has reused the red zone. */
    allocation->muted = !fence_set_precedes(&allocation->block->checks, stream);
    allocation_mark_freed(allocation, ALLOCATION_FREED, stack);
    block_unpoison(allocation->block, slot);
    supply_destroy(allocation->block);
    ranges_remove(RANGES_DECLARED, slot);
}

static struct slot *starting_at(uint64_t address)
{
    struct slot *slot = ranges_overlapping(RANGES_DECLARED, address, 1);
    return slot && slot->start == address ? slot : NULL;
}

bool declared_release(uint64_t address, struct stream *stream, uint32_t stack)
{
    stream_lock(stream);
    state_lock();
    struct slot *slot = starting_at(address);
    bool check = slot && slot->allocation->block->clean != state.clock;
    if (check)
        canaries_request(stream, slot->allocation);
    state_unlock();
    if (check)
        canaries_flush(stream, 0);
    state_lock();
    slot = starting_at(address);
    bool found = slot != NULL;
    if (found)
        forget(slot, stream, stack);
    state_unlock();
    stream_unlock(stream);
    return found;
}

void declared_release_within(const struct allocation *outer, uint32_t stack)
{
    struct slot *slot;
    while ((slot = ranges_overlapping(RANGES_DECLARED, outer->facts.address, outer->facts.size)))
        forget(slot, NULL, stack);
    annotated_remove_pools_within(outer->facts.address, outer->facts.size, stack);
}

bool declared_within(uint64_t address, uint64_t size)
{
    return ranges_overlapping(RANGES_DECLARED, address, size) != NULL;
}
