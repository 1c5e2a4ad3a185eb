/* A slot is a range of addresses with one owner. */
#include "heap/private/slot.h"

#include "base/slab.h"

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
