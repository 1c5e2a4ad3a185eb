/* The slots outside the arena, in balanced trees. Everything here needs the state lock. */
#pragma once

#include "heap/private/slot.h"

/* A declared sub-allocation lies inside a buffer, so those have a tree of their own. */
enum ranges_layer { RANGES_BUFFERS, RANGES_DECLARED };

/* False if the slot overlaps another. */
bool ranges_insert(enum ranges_layer layer, struct slot *slot);

/* Destroys the slot too. */
void ranges_remove(enum ranges_layer layer, struct slot *slot);

struct slot *ranges_overlapping(enum ranges_layer layer, uint64_t start, uint64_t span);
