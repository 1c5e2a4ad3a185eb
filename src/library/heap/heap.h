/* Allocates and frees device buffers: chooses their protection, and keeps the accounts. */
#pragma once

#include "heap/block.h"

struct heap_request {
    uint64_t size;
    uint64_t align; /* beyond --align */
    enum allocation_kind kind;
    struct context *context;
    struct device *device;
    struct stream *stream;     /* where it is first used; NULL if that may be anywhere */
    struct pool *pool;         /* of a stream-ordered allocation */
    struct graph_owner *owner; /* of the graph that it is made in */
    uint64_t peers;
    uint32_t stack;
};

/* These take their own locks. */

/* The buffer's address, or 0 if the device or the address space is full. */
CUdeviceptr heap_allocate(const struct heap_request *request);

/* Frees the buffer at this point in the stream. The caller has set `given_up`. */
void heap_free_in_order(struct allocation *allocation, struct stream *stream, uint32_t stack);

/* The driver has destroyed the context, but not what was allocated in it. */
void heap_leave_context(struct context *context);

/* Frees what lived and died with a context that the driver has destroyed. */
void heap_end_context(struct context *context, uint32_t stack);

/* These need the state lock. */

/* The memory is reused once `after` has passed, or at once in the same stream. A zeroed fence says
 * that the device has finished with the buffer. */
void heap_free(struct allocation *allocation, struct fence after, enum allocation_state how,
               uint32_t stack);

/* Places a new allocation in a block's slot. */
struct allocation *heap_occupy(struct block *block, struct slot *slot,
                               struct record_allocation facts);

/* Gives one more device access to a buffer in the arena, for as long as the buffer lives. */
void heap_lend(struct allocation *allocation, const struct device *device);

/* The `peers` of the device or of one of its pools have changed. */
void heap_update_peers(struct device *device);

/* Unmaps and releases what the device has finished with, and blocks idle for `age` nanoseconds. */
void heap_collect(uint64_t age);

/* Whether a freed buffer is still mapped, or one has ever been left so. */
bool heap_unmaps_late(void);

/* Rises whenever a buffer that a graph points to is freed. */
uint64_t heap_held_frees(void);
