/* A slot is a range of addresses with one owner. Those outside the arena are in balanced trees. */
#pragma once

#include "heap/zones.h"

struct slot {
    uint64_t start, span;          /* all of it */
    uint64_t base, bytes;          /* the part that is, or was, mapped */
    struct allocation *allocation; /* the latest one here */
    struct chunk *chunk;           /* or else the chunk that divides it into cells */
    struct block *block;           /* while it is one of a block's views */
    uint64_t peers;
    struct fence freed;                      /* it must stay mapped until here */
    uint64_t free_serial;                    /* and in other streams until here; see busy.h */
    CUmemGenericAllocationHandle own_memory; /* if not 0, it is released with the mapping */
    bool mapped;
    struct slot *prev, *next;
};

/* A mapped slot with no owner yet. */
struct slot *slot_create(uint64_t start, uint64_t span, uint64_t base, uint64_t bytes);
void slot_destroy(struct slot *slot);

/* Puts a new live allocation in the slot, in the place of its last. */
struct allocation *slot_occupy(struct slot *slot, struct device *device,
                               struct record_allocation facts);

static inline uint64_t slot_end(const struct slot *slot)
{
    return slot->start + slot->span;
}

/* Each can lie inside those before it. */
enum ranges_layer { RANGES_BUFFERS, RANGES_POOLS, RANGES_REGIONS, RANGES_DECLARED, RANGES_LAYERS };

/* False if the slot overlaps another. */
bool ranges_insert(enum ranges_layer layer, struct slot *slot);

/* Destroys the slot too. */
void ranges_remove(enum ranges_layer layer, struct slot *slot);

/* What it gains must be free. */
void ranges_resize(enum ranges_layer layer, struct slot *slot, uint64_t span);

/* From the lowest address that the layer has ever had to the highest. */
struct zone ranges_extent(enum ranges_layer layer);

/* Any of those with a byte in the range, or NULL. */
struct slot *ranges_overlapping(enum ranges_layer layer, uint64_t start, uint64_t span);
struct slot *ranges_starting_at(enum ranges_layer layer, uint64_t start);
