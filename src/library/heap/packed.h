/* Packs buffers between canaries, in equal cells of a chunk, where guard pages cost too much or do
 * not exist. Everything here but packed_trim needs the state lock. */
#pragma once

#include "heap/block.h"

/* The largest cell that shares a chunk. */
#define PACKED_LARGEST_CELL MIB

struct chunk {
    struct slot *slot;
    struct device *device;
    struct context *context;             /* whose cuMemAlloc made it, */
    CUmemGenericAllocationHandle memory; /* or else what is mapped in the arena */
    uint64_t cell_bytes;
    uint32_t used, cursor;
    struct chunk *prev, *next;
    struct slot *cells[];
};

struct layout layout_packed(uint64_t size, uint64_t align);

/* NULL if the device has no memory for it. `context` is current, and on that device. */
struct block *packed_create(struct device *device, struct context *context, struct layout layout);
void packed_release(struct block *block);

struct slot *packed_find(const struct chunk *chunk, uint64_t address);
void packed_share(struct chunk *chunk, uint64_t peers);

/* Frees the empty chunks that came from cuMemAlloc, which waits for the device. */
void packed_trim(void);

/* The context's own chunks went with it. */
void packed_forget(const struct context *context);
