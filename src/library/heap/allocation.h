/* The record of one buffer, live or freed.
 *
 * Launches and damage reports name allocations for a while after their last hold. So records are
 * never freed, only reused, and a late reader finds a younger allocation and no bad pointer. */
#pragma once

#include "common/record.h"
#include "heap/quota.h"
#include "model/stream.h"

/* Another stream that has work on a tensor. From the free on, the fence is after that work. */
struct tensor_use {
    struct fence fence;
    struct tensor_use *next;
};

/* For the buffer of a tensor. It belongs to frameworks/tensors.c once the buffer is made. */
struct tensor_facts {
    uint64_t placeholder;  /* the address that its framework has for it, until the free */
    struct stream *stream; /* that it was made in; NULL if it is no tensor */
    struct tensor_use *uses;
};

/* The part of a live tensor that a graph's temporary has written over. Belongs to
 * checks/overwritten. */
struct pooled_loss {
    uint64_t begin, end;           /* both 0 once it has been written again */
    uint32_t made_at, replayed_at; /* the stacks of the temporary, and of the replay */
};

/* Belongs to nested.c. */
struct pooled_facts {
    uint32_t round; /* the only one in which its bounds hold; 0 if they always do */
    uint16_t red_zone;
    bool captured, is_freed;        /* of a tensor */
    bool is_temporary;              /* it was freed in the capture that made it */
    bool is_segment, serves_graphs; /* of the memory around tensors */
    struct pooled_loss loss;
};

/* Belongs to checks/values. */
struct values {
    struct taint *taint;    /* NULL until a scan has found something; one block of memory */
    uint64_t spoilt_by;     /* the first launch that had it and was accused of an unwritten load */
    bool is_accused;        /* such a load was from this buffer */
    uint8_t type;           /* a scan_type */
    bool is_typed, is_used; /* for the second, by a launch or a copy */
    bool is_scanned;        /* since it was last written */
};

/* What its neighbours in the lists, its slot and its block touch is in the second cache line. */
struct allocation {
    struct record_allocation facts;
    struct slot *slot;              /* until the address goes to another buffer */
    struct block *block;            /* while its canaries can be checked */
    struct allocation *prev, *next; /* among the device's live allocations */
    uint64_t mentioned;             /* the last description of a launch that listed it */
    uint32_t holds;                 /* after the last, the record is soon reused */
    uint32_t graph_holds;           /* those of them that are graphs which point to it */
    uint32_t graph_owners;          /* graphs that keep it alive */
    bool has_declarations;          /* or annotated pools, or has had */
    bool is_covered; /* it has only canaries, and only checked launches have had it */
    bool exported;   /* another process may have it open */

    struct marks *marks; /* NULL until it has had one; see marks.h */

    uint64_t serial; /* of its allocation in the log; 0 if the heap did not make it */
    struct device *device;
    struct context *context; /* whose end frees it; NULL if it outlives contexts */
    struct pool *pool;
    enum quota quota;
    struct tensor_facts tensor;
    struct pooled_facts pooled;
    uint64_t lent_to; /* a bit for each device that has access only so that its copies work */
    struct allocation *earlier, *later; /* at the same address in the same capture */
    const struct scratch *scratch;      /* that it lies in, having no block; see scratch.h */
    uint64_t scratch_until;             /* the id that was passed over at its free */
    char *name;
    struct history *history;           /* under --checks=streams; see checks/streams/history.h */
    const struct stream *first_stream; /* that used it */
    struct order_point left_out;       /* the latest launch with it that is not in that history */
    struct record_view *layout;        /* as its framework made it, if values are scanned */
    struct values values;
    uint64_t first_library_launch;  /* that was given it, under --checks=init */
    uint64_t overrun_seen;          /* the clock when a write beside it was last seen being made */
    uint32_t pattern;               /* of its block, plus one; 0 if it never had one */
    struct order_point last_kernel; /* that was given it; see checks/unseen */
    uint32_t given_up_at;           /* a stack */
    bool given_up; /* the program has freed it, but a graph or a wait comes first */
    bool sync_memops;
    bool from_pool; /* imported, from another process's pool */
    uint8_t flags;  /* the program's own, for pinned memory */
};

/* A live allocation, counted in the coverage. Being live is its one hold. */
struct allocation *allocation_create(struct device *device, struct record_allocation facts);
void allocation_mark_freed(struct allocation *allocation, enum allocation_state how,
                           uint32_t stack);

/* Like a free, but it stays live in the reports of the graphs that hold it. */
void allocation_withdraw(struct allocation *allocation);

/* Takes it out of the coverage. */
void allocation_uncount(struct allocation *allocation);

/* A launch that does not count as checked has been given it. */
void allocation_uncover(struct allocation *allocation);

void allocation_hold(struct allocation *allocation);
void allocation_drop(struct allocation *allocation);
void allocation_hold_for_graph(struct allocation *allocation);
void allocation_drop_for_graph(struct allocation *allocation);

/* Rises whenever a buffer that a graph points to is freed. */
uint64_t allocation_graph_frees(void);

/* The id that the newest allocation has. */
uint64_t allocation_newest_id(void);

/* Passes over an id and returns it, to tell what comes before from what comes after. */
uint64_t allocation_skip_id(void);

/* The device's live allocations: the first of the list, and how many there are. */
struct allocation *allocation_list(const struct device *device);
uint64_t allocation_count(const struct device *device);

/* The facts of every device's live allocations, to free. NULL if the host is out of memory. */
struct record_allocation *allocation_snapshot(size_t *count);

/* Goes round the device's live allocations, one with each call. There must be one. */
struct allocation *allocation_next_in_turn(const struct device *device);

/* The freed allocation that last had this address before the heap forgot it, or NULL. Slow. */
struct allocation *allocation_recall(uint64_t address);

static inline bool allocation_live(const struct allocation *allocation)
{
    return allocation->facts.state == ALLOCATION_LIVE;
}

static inline bool allocation_contains(const struct allocation *allocation, uint64_t address)
{
    return address - allocation->facts.address < allocation->facts.size;
}
