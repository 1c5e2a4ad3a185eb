/* The slots outside the arena, in the C library's balanced trees. */
#include "heap/private/ranges.h"

#include "base/fatal.h"
#include "base/platform.h"

#include <search.h>

static struct {
    void *root;
    uint64_t lowest, highest;
} layers[RANGES_LAYERS];

/* Overlapping ranges compare equal. */
static int compare(const void *left, const void *right)
{
    const struct slot *a = left, *b = right;
    return a->start + a->span <= b->start ? -1 : b->start + b->span <= a->start;
}

bool ranges_insert(enum ranges_layer layer, struct slot *slot)
{
    struct slot **node = tsearch(slot, &layers[layer].root, compare);
    if (!node)
        fatal("out of host memory");
    if (!layers[layer].highest || slot->start < layers[layer].lowest)
        layers[layer].lowest = slot->start;
    layers[layer].highest = most(layers[layer].highest, slot->start + slot->span);
    return *node == slot;
}

void ranges_remove(enum ranges_layer layer, struct slot *slot)
{
    tdelete(slot, &layers[layer].root, compare);
    slot_destroy(slot);
}

struct slot *ranges_overlapping(enum ranges_layer layer, uint64_t start, uint64_t span)
{
    if (start >= layers[layer].highest || start + span <= layers[layer].lowest)
        return NULL;
    struct slot key = {.start = start, .span = span};
    struct slot **node = tfind(&key, &layers[layer].root, compare);
    return node ? *node : NULL;
}
