/* Finds which buffer an address belongs to.
 *
 * Guarded buffers are found by division in the arena, packed ones by a second division in their
 * chunk, and the rest in a balanced tree. */
#include "heap/heap.h"

#include "heap/mapped.h"
#include "heap/private/arena.h"
#include "heap/private/packed.h"

struct allocation *heap_find(uint64_t address)
{
    state_assert_locked();
    struct slot *slot = arena_find(address);
    if (!slot)
        slot = ranges_overlapping(RANGES_BUFFERS, address, 1);
    if (slot && slot->chunk)
        slot = packed_find(slot->chunk, address);
    return slot ? slot->allocation : NULL;
}

struct heap_reach heap_reach(void)
{
    struct zone arena = mapped_arena(), rest = ranges_extent(RANGES_BUFFERS);
    uint64_t lowest = least(arena.begin - 1, rest.begin - 1) + 1; /* either may be empty */
    return (struct heap_reach){lowest, most(arena.end, rest.end) - lowest};
}

struct allocation *heap_holder(uint64_t address, uint64_t size)
{
    struct allocation *first = heap_find(address);
    if (!first || !allocation_live(first) || !allocation_contains(first, address) ||
        address + size < address)
        return NULL;
    /* A program's own mappings lie side by side, and one buffer may run across several. */
    const struct allocation *last = first;
    if (first->facts.kind == ALLOCATION_MAPPING)
        last = heap_find(address + size - 1);
    return last && allocation_contains(last, address + size - 1) ? first : NULL;
}

bool heap_maps(uint64_t address)
{
    return arena_find(address) != NULL;
}

bool heap_is_readable(const struct allocation *buffer, const struct device *device, bool for_node)
{
    const struct record_allocation *facts = &buffer->facts;
    if (buffer->device != device || !facts->size || facts->kind == ALLOCATION_PINNED)
        return false;
    if (facts->is_pooled)
        return allocation_live(buffer) || (for_node && heap_holder(facts->address, facts->size));
    return (allocation_live(buffer) || (for_node && buffer->graph_owners)) &&
           heap_maps(facts->address);
}
