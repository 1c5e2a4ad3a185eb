/* What a checked copy is to watch in one launch or node, for --checks=init and streams. */
#pragma once

#include "checks/checked/added.h"

struct watched {
    uint64_t begin, end;
    bool is_nested;
};

/* It starts zeroed. */
struct watch {
    uint32_t flags;         /* COPY_WATCH_* */
    struct watched *ranges; /* in order, to free; NULL until they are listed */
    uint32_t count;
    uint64_t footprints; /* on the device: one for each range, and as many again if it `is_early` */
    bool is_early;
};

static inline size_t watch_slots(const struct watch *watch)
{
    return (size_t)watch->count << watch->is_early;
}

/* The first early footprint has no use for its `begin` on the device. 0 if there is none. */
static inline uint64_t watch_early(const struct watch *watch)
{
    return watch->is_early && watch->count
               ? watch->footprints + watch->count * sizeof(struct access_footprint)
               : 0;
}

/* The flags that every launch of the copy has. */
uint32_t watch_own_flags(const struct copy *copy);

/* Lists the launch's buffers, and all the others if it follows pointers from memory. */
void watch_list(struct watch *watch, const struct copy *copy, const struct operation *launch,
                bool is_node);

/* Writes the watch into the added parameter. Returns false if its map is too large for that. Then
 * the map is in `*large`, to free, and the parameter is complete after watch_place. */
bool watch_describe(void *added, const struct copy *copy, const struct operation *launch,
                    const struct watch *watch, struct large_map *large);
void watch_place(void *added, const struct copy *copy, const struct watch *watch, uint64_t map);

/* Gives the footprints that have been fetched from the device their buffers and their node. */
void watch_label(const struct watch *watch, struct access_footprint *footprints, uint32_t node);
