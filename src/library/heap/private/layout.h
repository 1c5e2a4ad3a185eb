/* Where a buffer and its canaries lie in a block, and the size classes of blocks. Only arithmetic.
 */
#pragma once

#include "base/platform.h"

/* What the driver maps at a time. */
#define GPU_PAGE (2 * MIB)

/* Sizes that differ only below this share their canaries; see layout_for_neighbours. */
#define NEIGHBOUR_STEP (32 * KIB)

struct layout {
    uint64_t bytes; /* of the block */
    uint64_t offset;
    uint64_t size;
    uint16_t front, back; /* canary widths */
    bool ends_at_guard;   /* so that it is the start that moves with the size */
    uint64_t surplus;     /* how much larger the block is than it has to be */
};

/* A buffer against the edge of whole pages, as --guard and --slack say. */
struct layout layout_guarded(uint64_t size, uint64_t align, uint64_t page);

/* The same buffer against the other edge, as with --guard=front. */
struct layout layout_at_front(struct layout layout);

/* A buffer between two canaries, in a cell of a size class. */
struct layout layout_packed(uint64_t size, uint64_t align);

/* The same with canaries as wide as a guarded buffer's. */
struct layout layout_shared(uint64_t size, uint64_t align);

/* The same buffer in a block of `bytes`, which may be more than it needs. */
struct layout layout_stretched(struct layout layout, uint64_t bytes);

static inline bool layout_has_canaries(const struct layout *layout)
{
    return layout->front || layout->back;
}

static inline bool layout_same_place(const struct layout *a, const struct layout *b)
{
    return a->offset == b->offset && a->size == b->size;
}

/* Sizes with the same number here are neighbours. */
static inline uint64_t layout_neighbourhood(const struct layout *layout)
{
    return (layout->size - 1) / NEIGHBOUR_STEP;
}

/* Wider canaries, which cover those of any neighbouring size in the same block. */
struct layout layout_for_neighbours(struct layout layout);

/* Whether every canary byte of `layout` is a canary byte of `wider` too. */
bool layout_covers(const struct layout *wider, const struct layout *layout);

/* Size classes are powers of two up to 64 KiB, 8 to each doubling up to 1 MiB, and then 32. */
enum { SIZE_CLASS_STEPS = 32, SIZE_CLASSES = 44 * SIZE_CLASS_STEPS };
uint64_t size_class_round_up(uint64_t bytes);

/* Numbers the classes in rising order. A size between two has the number of the lower, or above. */
unsigned size_class_of(uint64_t bytes);
