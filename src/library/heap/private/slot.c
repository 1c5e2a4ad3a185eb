/* A slot is a range of addresses with one owner. */
#include "heap/private/slot.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "base/slab.h"

#include <search.h>

static struct {
    void *root;
    uint64_t lowest, highest;
} layers[RANGES_LAYERS];

struct slot *slot_create(uint64_t start, uint64_t span, uint64_t base, uint64_t bytes)
{
    struct slot *slot = slab_take(sizeof *slot);
    *slot = (struct slot){start, span, base, bytes, .mapped = true};
    return slot;
}

static void vacate(struct slot *slot)
{
    if (!slot->allocation)
        return;
    slot->allocation->slot = NULL;
    allocation_drop(slot->allocation);
}

void slot_destroy(struct slot *slot)
{
    vacate(slot);
    slab_give(slot, sizeof *slot);
}

struct allocation *slot_occupy(struct slot *slot, struct device *device,
                               struct record_allocation facts)
{
    vacate(slot);
    facts.territory = slot->start;
    facts.territory_size = slot->span;
    slot->allocation = allocation_create(device, facts);
    slot->allocation->slot = slot;
    allocation_hold(slot->allocation);
    return slot->allocation;
}

/* Overlapping ranges compare equal. */
static int compare(const void *left, const void *right)
{
    const struct slot *a = left, *b = right;
    return slot_end(a) <= b->start ? -1 : slot_end(b) <= a->start;
}

bool ranges_insert(enum ranges_layer layer, struct slot *slot)
{
    struct slot **node = tsearch(slot, &layers[layer].root, compare);
    if (!node)
        fatal("out of host memory");
    if (!layers[layer].highest || slot->start < layers[layer].lowest)
        layers[layer].lowest = slot->start;
    layers[layer].highest = most(layers[layer].highest, slot_end(slot));
    return *node == slot;
}

void ranges_remove(enum ranges_layer layer, struct slot *slot)
{
    tdelete(slot, &layers[layer].root, compare);
    slot_destroy(slot);
}

struct zone ranges_extent(enum ranges_layer layer)
{
    return (struct zone){layers[layer].lowest, layers[layer].highest};
}

struct slot *ranges_overlapping(enum ranges_layer layer, uint64_t start, uint64_t span)
{
    if (start >= layers[layer].highest || start + span <= layers[layer].lowest)
        return NULL;
    struct slot key = {.start = start, .span = span};
    struct slot **node = tfind(&key, &layers[layer].root, compare);
    return node ? *node : NULL;
}

struct slot *ranges_starting_at(enum ranges_layer layer, uint64_t start)
{
    struct slot *slot = ranges_overlapping(layer, start, 1);
    return slot && slot->start == start ? slot : NULL;
}

void ranges_resize(enum ranges_layer layer, struct slot *slot, uint64_t span)
{
    slot->span = span;
    layers[layer].highest = most(layers[layer].highest, slot_end(slot));
}
