/* Finds which buffer an address belongs to.
 *
 * Guarded buffers are found by division in the arena, packed ones by a second division in their
 * chunk, and the rest in a balanced tree. */
#include "heap/heap.h"

#include "heap/private/arena.h"
#include "heap/private/packed.h"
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
    struct slot *slot = ranges_overlapping(RANGES_DECLARED, address, 1);
    return slot ? slot->allocation : heap_find(address);
}

bool heap_maps(uint64_t address)
{
    return arena_find(address) != NULL;
}
