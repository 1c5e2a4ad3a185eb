/* Buffers that the driver itself placed. */
#include "heap/tracked.h"

#include "heap/bounds.h"
#include "heap/nested.h"
#include "heap/private/slot.h"
#include "record/journal.h"

#include <string.h>

/* Whatever the table still shows there was freed by a call that gpuguard did not see. */
static struct allocation *add(struct record_allocation facts, bool padded, struct device *device)
{
    uint64_t span = facts.size;
    if (padded && facts.address % TRACKED_ALIGNMENT == 0)
        span = round_up(span, TRACKED_ALIGNMENT);
    struct slot *slot = slot_create(facts.address, span, facts.address, facts.size);
    tracked_remove(facts.address, span, 0);
    if (!ranges_insert(RANGES_BUFFERS, slot)) {
        slot_destroy(slot);
        return NULL;
    }
    bounds_poison(slot->base + slot->bytes, span - slot->bytes, settings.slack == 0);
    /* The driver decides who may use it, so no use is another device's mistake. */
    facts.peers = ~(UINT64_C(1) << device->ordinal);
    return slot_occupy(slot, device, facts);
}

void tracked_add(CUdeviceptr address, uint64_t size, enum allocation_kind kind,
                 struct device *device, struct context *context, uint32_t stack)
{
    struct record_allocation facts = {
        .address = address, .size = size, .kind = (uint8_t)kind, .stack = stack};
    struct allocation *allocation = add(facts, kind == ALLOCATION_MANAGED, device);
    if (allocation)
        allocation->context = context;
}

void tracked_add_variable(CUdeviceptr address, uint64_t size, bool padded, const char *name,
                          struct context *context)
{
    struct record_allocation facts = {
        .address = address, .size = size, .kind = ALLOCATION_VARIABLE};
    struct allocation *allocation = add(facts, padded, context->device);
    if (allocation) {
        allocation->context = context;
        allocation->name = strdup(name);
        bounds_add_variable(address, size);
    }
}

void tracked_remove(uint64_t start, uint64_t size, uint32_t stack)
{
    struct slot *slot;
    while ((slot = ranges_overlapping(RANGES_BUFFERS, start, size)) && slot->allocation &&
           slot->allocation->facts.protection == PROTECTION_NONE)
        tracked_free(slot->allocation, ALLOCATION_FREED, stack);
}

void tracked_free(struct allocation *allocation, enum allocation_state how, uint32_t stack)
{
    struct slot *slot = allocation->slot;
    nested_release_within(allocation, stack);
    allocation_mark_freed(allocation, how, stack);
    bounds_poison(slot->base + slot->bytes, slot->span - slot->bytes, false);
    ranges_remove(RANGES_BUFFERS, slot);
}
