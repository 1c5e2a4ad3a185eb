/* The shadow table: which buffer an address belongs to. Everything here needs the state lock. */
#pragma once

#include "common/record.h"
#include "model/stream.h"

/* What its neighbours in the lists, its slot and its block touch is in the second cache line. */
struct allocation {
    struct record_allocation facts;
    struct slot *slot;   /* until the address goes to another buffer */
    struct block *block; /* while its canaries can be checked */
    struct allocation *prev, *next;
    uint64_t mentioned; /* the last description of a launch that listed it */
    uint32_t holds;     /* by its slot and by graphs; after the last, the record is soon reused */
    uint32_t graph_owners; /* graphs that keep it alive */

    struct device *device;   /* whose list of live allocations holds it */
    struct context *context; /* whose end frees it; NULL if it outlives contexts */
    struct pool *pool;
    uint64_t lent_to; /* a bit for each device that has access only so that its copies work */
    struct allocation *earlier, *later; /* at the same address in the same capture */
    char *name;
    uint64_t overrun_seen;    /* the launch in which --thorough last saw a write beside it */
    struct fence last_kernel; /* that was given it, in sync mode */
    uint32_t given_up_at;     /* a stack */
    bool given_up;            /* the program has freed it, but a graph or a wait comes first */
    bool sync_memops;
    bool muted;    /* damage to its canaries proves nothing */
    uint8_t flags; /* the program's own, for pinned memory */
};

/* A range of addresses with one owner. */
struct slot {
    uint64_t start, span;          /* all of it */
    uint64_t base, bytes;          /* the part that is, or was, mapped */
    struct allocation *allocation; /* the latest one here */
    struct chunk *chunk;           /* or else the chunk that divides it into cells */
    struct block *block;           /* while it is one of a block's views */
    struct fence freed;            /* it must stay mapped until here */
    uint64_t free_serial;          /* and in other streams until here; see busy.h */
    uint64_t peers;
    bool mapped;
    struct slot *prev, *next;
};

/* A live allocation, placed in the slot and counted in the coverage. */
struct allocation *shadow_create(struct slot *slot, struct device *device,
                                 struct record_allocation facts);
void shadow_mark_freed(struct allocation *allocation, enum allocation_state how, uint32_t stack);

void shadow_hold(struct allocation *allocation);
void shadow_drop(struct allocation *allocation);

/* Takes the slot's allocation out of it. */
void shadow_vacate(struct slot *slot);

/* The id that the newest allocation has. */
uint64_t shadow_newest_id(void);

/* For slots outside the arena. Inserting fails if the range overlaps another. */
enum shadow_layer { SHADOW_BUFFERS, SHADOW_DECLARED };
bool shadow_insert(enum shadow_layer layer, struct slot *slot);
void shadow_remove(enum shadow_layer layer, struct slot *slot);
struct slot *shadow_overlapping(enum shadow_layer layer, uint64_t start, uint64_t span);

/* The allocation, live or freed, in whose territory the address lies; or NULL. */
struct allocation *shadow_find(uint64_t address);

/* The same, but a declared sub-allocation comes before the buffer around it. */
struct allocation *shadow_find_innermost(uint64_t address);

/* The freed allocation that last had this address before it left the table, or NULL. Slow. */
struct allocation *shadow_recall(uint64_t address);

static inline bool allocation_live(const struct allocation *allocation)
{
    return allocation->facts.state == ALLOCATION_LIVE;
}

static inline bool allocation_holds(const struct allocation *allocation, uint64_t address)
{
    return address - allocation->facts.address < allocation->facts.size;
}
