/* Works out the added parameter of a checked copy, for one launch or one node of a graph. */
#pragma once

#include "checks/checked/copy.h"
#include "heap/zones.h"

/* A map of any size. It starts zeroed, and keeps its memory from one use to the next. */
struct large_map {
    struct copy_map *map;
    size_t bytes;
    struct zone *zones;
    size_t zone_count, capacity;
    struct zone *previous, *settled; /* the last zones as they came; the first of those, sorted */
    size_t previous_count, settled_count;
};

/* Fills in `added`, which has the copy's parameter_bytes, but for its ticket and a large map.
 * Returns whether the map there holds the zones of all the buffers that the kernel was given. */
bool added_describe(void *added, const struct copy *copy, const struct operation *launch,
                    uint32_t round);

/* Maps the launch's buffers, and with a device all that it has. Returns whether the addresses of
 * one of the device's can go to another buffer while the kernel runs. */
bool large_map_fill(struct large_map *large, const struct copy *copy,
                    const struct operation *launch, uint32_t round, const struct device *device);
void large_map_release(struct large_map *large);

/* Points `parameters` at each of the kernel's arguments, and then at `added`. */
void added_list_parameters(void **parameters, const struct kernel *kernel, void *arguments,
                           void *added);
