/* Finds which buffer an address belongs to.
 *
 * Guarded buffers are found by division in the arena, packed ones by a second division in their
 * chunk, and the rest in a balanced tree. */
#include "heap/heap.h"

#include "heap/bounds.h"
#include "heap/private/arena.h"
#include "heap/private/packed.h"
#include "heap/private/pieces.h"
#include "heap/private/ranges.h"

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

struct allocation *heap_find_innermost(uint64_t address)
{
    struct allocation *outer = heap_find(address);
    if (!outer)
        return NULL;
    /* One declaration can run across several of the program's own mappings. */
    bool may_be_declared = outer->has_declarations || outer->facts.kind == ALLOCATION_MAPPING;
    struct slot *slot = may_be_declared ? ranges_overlapping(RANGES_DECLARED, address, 1) : NULL;
    if (!slot)
        slot = pieces_at(address);
    if (slot && !slot->allocation)
        slot = bounds_table ? pieces_region_beside(slot, address) : NULL;
    return slot ? slot->allocation : outer;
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
