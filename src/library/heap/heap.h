/* Allocates, frees and looks up the program's buffers. What is behind them, in private/, is known
 * only within this folder. */
#pragma once

#include "heap/allocation.h"

struct heap_request {
    uint64_t size;
    uint64_t align; /* beyond --align */
    enum allocation_kind kind;
    struct context *context;
    struct device *device;
    struct stream *stream;     /* where it is first used; NULL if that may be anywhere */
    struct pool *pool;         /* of a stream-ordered allocation */
    struct graph_owner *owner; /* of the graph that it is made in */
    uint64_t placeholder;      /* of a tensor */
    enum quota quota;
    uint64_t peers;
    uint32_t stack;
};

/* Bytes of a device's memory. */
struct heap_usage {
    uint64_t live, cached; /* in blocks */
    uint64_t needed, peak; /* in live blocks, were none of them larger than it has to be */
    uint64_t used;         /* by the buffers in them */
    uint64_t overhead;     /* what live buffers take for guard pages, beyond canaries alone */
};

/* The buffer's address, or 0 if the device or the address space is full. */
CUdeviceptr heap_allocate(const struct heap_request *request);

/* Most kernels on the device have checked copies, so its small buffers can do with shared pages. */
void heap_share_pages(const struct device *device);

/* Frees the buffer at this point in the stream. The caller has set `given_up`. */
void heap_free_in_order(struct allocation *allocation, struct stream *stream, uint32_t stack);

/* The memory is reused once `after` has passed, or at once in the same stream. A zeroed fence says
 * that the device has finished with the buffer. See reclaim.h for when it is unmapped. */
void heap_free(struct allocation *allocation, struct fence after, enum allocation_state how,
               uint32_t stack);

/* The allocation, live or freed, in whose territory the address lies; or NULL. */
struct allocation *heap_find(uint64_t address);

/* Most numbers are no addresses of any buffer, and this tells most of those at once. */
struct heap_reach {
    uint64_t lowest, span;
};
struct heap_reach heap_reach(void);

static inline bool heap_may_hold(struct heap_reach reach, uint64_t address)
{
    return address - reach.lowest < reach.span;
}

/* Like heap_find, but a nested buffer comes before the buffer around it.
 * A region's territory includes the bytes beside it that --thorough forbids. */
struct allocation *heap_find_innermost(uint64_t address);

/* The live allocation that holds all of a range, or the first of the program's own mappings that
 * do; or NULL. `size` is not 0. */
struct allocation *heap_holder(uint64_t address, uint64_t size);

/* Whether the address is among those that gpuguard maps device memory at. */
bool heap_maps(uint64_t address);

/* Whether the buffer has memory of that device, which gpuguard's kernels may read. For a graph's
 * node, the graph's temporaries keep theirs after their free. */
bool heap_is_readable(const struct allocation *buffer, const struct device *device, bool for_node);

/* Whether a freed buffer is still mapped, or one has ever been left so. */
bool heap_unmaps_late(void);

struct heap_usage heap_usage(const struct device *device);
