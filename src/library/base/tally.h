/* Counts how often each hash has been seen, in fixed memory. Callers take turns.
 *
 * A hash has a choice of eight places. With only one, some pairs among a training step's launches
 * would push each other out in every step, and count as new for good. When all eight are taken, the
 * hash that came first is forgotten. */
#pragma once

#include <stdint.h>

enum { TALLY_SETS = 1 << 13, TALLY_WAYS = 8, TALLY_MOST = 3 };

/* Empty when zeroed. */
struct tally {
    _Alignas(32) uint32_t sets[TALLY_SETS][TALLY_WAYS];
};

/* Counts stop at TALLY_MOST. */
unsigned tally_count(const struct tally *tally, uint64_t hash);

/* Returns the count before this. */
unsigned tally_add(struct tally *tally, uint64_t hash);
