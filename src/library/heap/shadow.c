/* The shadow table: which buffer an address belongs to.
 *
 * Guarded buffers are found by division in the arena, packed ones by a second division in their
 * chunk, and the rest in the C library's balanced tree. */
#include "heap/shadow.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "base/slab.h"
#include "heap/arena.h"
#include "heap/packed.h"
#include "record/journal.h"

#include <search.h>
#include <stdlib.h>
#include <utlist.h>

/* Launches and damage reports name allocations for a while after their last hold. Records are
 * never freed, only reused, so a late reader finds a younger allocation and no bad pointer. */
enum { REMEMBERED = 1 << 14 };

static struct allocation *remembered;
static size_t remembered_count;
static uint64_t newest_id;

static struct {
    void *root;
    uint64_t lowest, highest;
} layers[2];

static struct allocation *new_record(void)
{
    if (remembered_count < REMEMBERED)
        return slab_take(sizeof(struct allocation));
    struct allocation *oldest = remembered;
    prefetch(oldest->next, sizeof *oldest);
    DL_DELETE(remembered, oldest);
    remembered_count--;
    free(oldest->name);
    return oldest;
}

static void count_in_coverage(const struct record_allocation *facts)
{
    if (facts->kind == ALLOCATION_IMPORTED || facts->kind == ALLOCATION_VARIABLE)
        return;
    if (facts->protection == PROTECTION_GUARD)
        journal_header->guarded++;
    else if (facts->protection == PROTECTION_CANARY)
        journal_header->canary_only++;
    else
        journal_header->unguarded++;
}

struct allocation *shadow_create(struct slot *slot, struct device *device,
                                 struct record_allocation facts)
{
    shadow_vacate(slot);
    struct allocation *allocation = new_record();
    facts.id = ++newest_id;
    facts.born = state.clock;
    facts.territory = slot->start;
    facts.territory_size = slot->span;
    facts.device = facts.kind == ALLOCATION_PINNED ? -1 : device->ordinal;
    *allocation = (struct allocation){.facts = facts, .device = device, .slot = slot, .holds = 2};
    slot->allocation = allocation;
    DL_APPEND(device->live, allocation);
    device->live_count++;
    count_in_coverage(&facts);
    return allocation;
}

void shadow_mark_freed(struct allocation *allocation, enum allocation_state how, uint32_t stack)
{
    struct device *device = allocation->device;
    if (device->turn == allocation)
        device->turn = allocation->next;
    DL_DELETE(device->live, allocation);
    device->live_count--;
    allocation->facts.state = (uint8_t)how;
    allocation->facts.free_stack = stack;
    allocation->facts.died = state.clock;
    shadow_drop(allocation);
}

void shadow_hold(struct allocation *allocation)
{
    allocation->holds++;
}

void shadow_drop(struct allocation *allocation)
{
    if (--allocation->holds == 0) {
        DL_APPEND(remembered, allocation);
        remembered_count++;
    }
}

void shadow_vacate(struct slot *slot)
{
    if (!slot->allocation)
        return;
    slot->allocation->slot = NULL;
    shadow_drop(slot->allocation);
    slot->allocation = NULL;
}

uint64_t shadow_newest_id(void)
{
    return newest_id;
}

/* Overlapping ranges compare equal. */
static int compare(const void *left, const void *right)
{
    const struct slot *a = left, *b = right;
    return a->start + a->span <= b->start ? -1 : b->start + b->span <= a->start;
}

bool shadow_insert(enum shadow_layer layer, struct slot *slot)
{
    struct slot **node = tsearch(slot, &layers[layer].root, compare);
    if (!node)
        fatal("out of host memory");
    if (!layers[layer].highest || slot->start < layers[layer].lowest)
        layers[layer].lowest = slot->start;
    layers[layer].highest = most(layers[layer].highest, slot->start + slot->span);
    return *node == slot;
}

void shadow_remove(enum shadow_layer layer, struct slot *slot)
{
    tdelete(slot, &layers[layer].root, compare);
}

struct slot *shadow_overlapping(enum shadow_layer layer, uint64_t start, uint64_t span)
{
    if (start >= layers[layer].highest || start + span <= layers[layer].lowest)
        return NULL;
    struct slot key = {.start = start, .span = span};
    struct slot **node = tfind(&key, &layers[layer].root, compare);
    return node ? *node : NULL;
}

struct allocation *shadow_find(uint64_t address)
{
    struct slot *slot = arena_find(address);
    if (!slot)
        slot = shadow_overlapping(SHADOW_BUFFERS, address, 1);
    if (slot && slot->chunk)
        slot = packed_find(slot->chunk, address);
    return slot ? slot->allocation : NULL;
}

struct allocation *shadow_find_innermost(uint64_t address)
{
    struct slot *slot = shadow_overlapping(SHADOW_DECLARED, address, 1);
    return slot ? slot->allocation : shadow_find(address);
}

struct allocation *shadow_recall(uint64_t address)
{
    struct allocation *allocation, *latest = NULL;
    DL_FOREACH (remembered, allocation) {
        if (address - allocation->facts.territory < allocation->facts.territory_size)
            latest = allocation;
    }
    return latest;
}
