/* The kernels around a patched launch or node, for the checks that have those take turns. */
#pragma once

#include "access.h"

enum { TURN_THREADS = 256, TURN_FOOTPRINTS = 1 << 14 };

/* In pinned host memory. */
struct turn_results {
    uint32_t count; /* goes on past TURN_FOOTPRINTS */
    struct access_footprint footprints[TURN_FOOTPRINTS];
};

/* The one parameter of each. They run as one block. */
struct turn_launch {
    struct access_table *table; /* the context's copy */
    struct turn_results *results;
    struct access_turn turn;
};
