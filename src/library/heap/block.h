/* A block is the memory behind one buffer, with its canaries. It can serve one buffer after
 * another. Everything here needs the state lock.
 *
 * A guarded block is mapped several times. Each buffer gets one of its views, in turn, so the
 * memory can be reused at once while the freed address is not. The canary kernel uses a mapping of
 * its own, so unmapping a view never has to wait for gpuguard's checks. */
#pragma once

#include "heap/arena.h"

enum { BLOCK_VIEWS = 3 };

enum block_kind { BLOCK_GUARDED, BLOCK_PACKED, BLOCK_PINNED, BLOCK_DECLARED };

/* Where a buffer lies in a block. */
struct layout {
    uint64_t bytes; /* of the block */
    uint64_t offset;
    uint64_t size;
    uint16_t front, back; /* canary widths */
    uint64_t surplus;     /* whole pages more than it needs */
};

/* Each group fills a cache line, and a launch reads the first three. */
struct block {
    enum block_kind kind;
    bool armed;      /* the canaries are in place for every stream */
    bool exported;   /* another process may have it mapped */
    uint8_t turn;    /* of the views */
    bool owes_check; /* its buffer has been freed, and the canaries not checked since */
    struct device *device;
    struct layout layout;
    CUdeviceptr inner; /* where the canary kernel sees it */

    struct chunk *chunk;
    struct allocation *tenant; /* the latest */
    struct fence user;         /* the last launch that had it as an argument */
    struct stream *due_on;     /* the stream whose window holds it */
    uint64_t flush;            /* the last flush that checked it */
    uint64_t clean;            /* launches up to this one have been checked */
    uint32_t pattern;          /* of its canaries; no other block has the same */

    struct fence_set checks; /* canary launches that use it */

    struct slot *views[BLOCK_VIEWS];
    struct fence freed;   /* the previous tenant's work ends here */
    uint64_t free_serial; /* and in other streams here; see busy.h */
    uint64_t cached_at_bytes, cached_at_time;
    struct block *prev, *next;

    struct cache_place {
        struct bucket *bucket;
        struct block *prev, *next;
    } same_layout, same_bytes;
    struct block *unarmed_prev, *unarmed_next;
    struct block *overdue_prev, *overdue_next;

    struct fence_set arming; /* until `armed`, the canaries are in place for these streams */
    CUmemGenericAllocationHandle memory;
};

#define BLOCK_LAUNCH_BYTES offsetof(struct block, views)
#define BLOCK_CACHE_BYTES offsetof(struct block, arming)

/* Sets the canary widths from the other fields. */
struct layout layout_with_canaries(struct layout layout);

/* A buffer against the edge of whole pages, as --guard and --slack say. */
struct layout layout_guarded(uint64_t size, uint64_t align, uint64_t page);

/* The same in a block of `bytes`, which may be more than it needs. */
struct layout layout_stretched(struct layout layout, uint64_t bytes);

/* A block with no memory yet. */
struct block *block_new(enum block_kind kind, struct device *device);

/* NULL if the device has no memory for it. */
struct block *block_create_guarded(struct device *device, struct layout layout);

/* Allocates device memory as every guarded block and chunk has it. */
CUresult block_create_memory(const struct device *device, uint64_t bytes,
                             CUmemGenericAllocationHandle *memory);

/* Gives the block to a new buffer, whose canaries are written before the next launch. */
void block_set_layout(struct block *block, struct layout layout);

/* Takes it off the list of blocks to arm. */
void block_cancel_arming(struct block *block);

/* The slot for the block's next buffer, or NULL if none can be mapped. */
struct slot *block_next_view(struct block *block, uint64_t peers);

/* Makes sure that a freed buffer's address will fault. Does nothing unless it is a guarded view. */
void block_unmap_view_later(struct slot *view);

/* Whether the last tenant's work is over, for work that is queued on `stream` (NULL: anywhere). */
bool block_vacated_for(const struct block *block, const struct stream *stream);

/* A block that owes a check is neither reused nor released. Usually the stream that freed it makes
 * the check. Where that may not happen, the block is overdue, and gpuguard's own stream does. */
void block_set_overdue(struct block *block);
void block_set_checked(struct block *block);

/* Ends the tenant's claim on the canaries. */
void block_evict(struct block *block);

/* Frees the block in a later block_collect, once the device has finished with it and it owes no
 * check. */
void block_destroy(struct block *block);
void block_collect(void);
