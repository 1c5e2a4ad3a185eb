/* Counts how often each hash has been seen. An entry is the top of a hash, with its count in the
 * low two bits. */
#include "base/tally.h"

#include <string.h>

static uint32_t tag_of(uint64_t hash)
{
    return (uint32_t)(hash >> 32) & ~(uint32_t)TALLY_MOST;
}

/* TALLY_WAYS if it is not there. */
static unsigned way_of(const uint32_t *set, uint64_t hash)
{
    unsigned way = 0;
    while (way < TALLY_WAYS && (set[way] ^ tag_of(hash)) > TALLY_MOST)
        way++;
    return way;
}

unsigned tally_count(const struct tally *tally, uint64_t hash)
{
    const uint32_t *set = tally->sets[hash % TALLY_SETS];
    unsigned way = way_of(set, hash);
    return way < TALLY_WAYS ? set[way] & TALLY_MOST : 0;
}

unsigned tally_add(struct tally *tally, uint64_t hash)
{
    uint32_t *set = tally->sets[hash % TALLY_SETS];
    unsigned way = way_of(set, hash);
    if (way == TALLY_WAYS) {
        memmove(set + 1, set, (TALLY_WAYS - 1) * sizeof *set);
        way = 0;
        set[way] = tag_of(hash);
    }
    unsigned count = set[way] & TALLY_MOST;
    set[way] += count < TALLY_MOST;
    return count;
}
