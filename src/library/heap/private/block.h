/* A block is the memory behind one buffer, with its canaries. It serves one buffer after another,
 * which are its tenants.
 *
 * A guarded block is mapped several times. Each buffer gets one of its views, in turn, so the
 * memory can be reused at once while the freed address is not. The canary kernel uses a mapping of
 * its own, so unmapping a view never has to wait for gpuguard's checks.
 *
 * A shared block is a cell of a chunk, like a packed one, but has views too. Each maps the whole
 * chunk, so a far or stale access faults, and a near one does not. */
#pragma once

#include "heap/private/layout.h"
#include "heap/private/slot.h"

enum { BLOCK_VIEWS = 3 };

enum block_kind { BLOCK_GUARDED, BLOCK_SHARED, BLOCK_PACKED, BLOCK_PINNED, BLOCK_DECLARED };

/* An allocation or a free that repeats the last one needs only the fields up to `checks`. */
struct block {
    uint8_t kind;         /* an enum block_kind */
    bool armed;           /* the canaries are in place for every stream */
    bool exported;        /* another process may have it mapped */
    bool owes_check;      /* its buffer has been freed, and the canaries not checked since */
    bool used_after_free; /* a launch has had its freed tenant among the arguments */
    bool is_usual;        /* its layout is the one that any plain request of that size gets */
    bool was_exposed;     /* its freed tenant lived through a launch that was not covered */
    uint16_t twins;       /* belongs to accounts.c */
    uint8_t varies;       /* not 0 if its size has changed with one of its last tenants */
    uint8_t turn;         /* of the views */
    uint32_t pattern;     /* of its canaries; no other block has the same */
    uint32_t overhead;    /* what it counts for against --max-overhead */
    struct device *device;
    struct layout layout;
    struct layout painted; /* where it has canaries, or is to get them; may be more than `layout` */

    struct context *context;   /* if only that one can reach the memory */
    struct allocation *tenant; /* the latest */
    struct stream *due_on;     /* the stream whose window holds it */
    uint64_t clean;            /* launches up to this one have been checked */
    uint64_t place;            /* of its cell in the chunk */
    struct slot *views[BLOCK_VIEWS];
    struct fence freed;   /* the previous tenant's work ends here */
    uint64_t free_serial; /* and in other streams here; see busy.h */

    uint64_t cached_at_bytes, cached_at_time; /* these belong to cache.c */
    struct bucket *bucket;
    struct block *bucket_prev, *bucket_next;
    struct block *class_prev, *class_next;
    struct block *prev, *next;

    struct block *unarmed_prev, *unarmed_next;
    struct fence_set checks; /* canary launches that use it */
    CUdeviceptr inner;       /* where the canary kernel sees it */
    struct fence user;       /* the last launch that had it as an argument, and was not covered */
    uint64_t flush;          /* the last flush that checked it */
    struct block *overdue_prev, *overdue_next;
    struct fence_set arming; /* until `armed`, the canaries are in place for these streams */
    uint32_t arming_number;  /* that their tasks share; see CANARY_ARM */
    struct layout wanted;    /* by an allocation that is waiting for its last check; else size 0 */
    uint64_t checks_after[FENCE_SET_SIZE]; /* the log's newest serial when each was queued */
    uint64_t armed_after;                  /* and its arming */
    struct cleaner {                       /* the check that last moved `clean` */
        struct fence fence;
        uint64_t after, from;
    } cleaner;
    struct chunk *chunk;
    CUmemGenericAllocationHandle memory;
};

#define BLOCK_CACHE_BYTES offsetof(struct block, checks)

/* A block with no memory yet. */
struct block *block_new(enum block_kind kind, struct device *device);
void block_delete(struct block *block);

/* Whether it is device memory that gpuguard allocated. */
static inline bool block_is_ours(const struct block *block)
{
    return block && block->kind <= BLOCK_PACKED;
}

static inline bool block_has_views(const struct block *block)
{
    return block->kind <= BLOCK_SHARED;
}

/* Ends the last tenant's claim, and makes ready for a buffer with this layout. Unless its canaries
 * are in place already, they are written before the next launch. */
void block_set_layout(struct block *block, struct layout layout);

/* Makes a new allocation its tenant, at this slot's address. */
struct allocation *block_occupy(struct block *block, struct slot *slot,
                                struct record_allocation facts);

/* Ends the tenant's claim on the canaries. */
void block_evict(struct block *block);

/* Tells --thorough where the block's buffer lies in this slot; and undoes that. */
void block_set_bounds(const struct block *block, const struct slot *slot);
void block_unpoison(const struct block *block, const struct slot *slot);

/* The list of a device's blocks whose canaries have yet to be written. */
struct block *block_first_unarmed(const struct device *device);
void block_request_arming(struct block *block);
void block_cancel_arming(struct block *block);

/* Its next arming is not the same as those that have been queued. */
void block_renumber_arming(struct block *block);

/* Forgets that its canaries have been written, and asks for them again. */
void block_rearm(struct block *block);

/* Whether the last tenant's work is over, for work that is queued on `stream` (NULL: anywhere). */
bool block_vacated_for(const struct block *block, const struct stream *stream);

/* A block that owes a check is neither reused nor released. Usually the stream that freed it makes
 * the check. Where that may not happen, the block is overdue, and gpuguard's own stream does. */
struct block *block_first_overdue(const struct device *device);
void block_set_overdue(struct block *block);
void block_set_checked(struct block *block);
