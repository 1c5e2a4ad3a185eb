/* Puts red zones around __device__ variables and managed buffers. */
#include "launch/thorough/variables.h"

#include "heap/bounds.h"
#include "journal/journal.h"

#include <search.h>
#include <stdlib.h>

enum { RED_ZONE = 256 };

struct range {
    uint64_t start, end;
    bool protected;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *ranges;

/* Overlapping ranges compare equal. */
static int compare(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

static struct range *overlapping(uint64_t start, uint64_t end)
{
    struct range **node =
        start < end ? tfind(&(struct range){start, end, false}, &ranges, compare) : NULL;
    return node ? *node : NULL;
}

/* A red zone stops at the nearest other range, and at the edge of the driver's page. */
static struct range with_red_zones(const struct range *range)
{
    uint64_t start = most(range->start - RED_ZONE, range->start / ARENA_PAGE * ARENA_PAGE);
    uint64_t end = least(range->end + RED_ZONE, round_up(range->end, ARENA_PAGE));
    for (const struct range *other; (other = overlapping(start, range->start));)
        start = other->end;
    for (const struct range *other; (other = overlapping(range->end, end));)
        end = other->start;
    return (struct range){start, end, true};
}

static void paint_red_zones(const struct range *range, bool poisoned)
{
    struct range whole = with_red_zones(range);
    bounds_poison(whole.start, range->start - whole.start, poisoned);
    bounds_poison(range->end, whole.end - range->end, poisoned);
}

static void forget(struct range *range)
{
    if (range->protected)
        paint_red_zones(range, false);
    tdelete(range, &ranges, compare);
    free(range);
}

void variables_allocated(uint64_t start, uint64_t size, bool protect)
{
    if (size == 0 || start - bounds_table->arena_start < bounds_table->arena_size)
        return;
    struct range *range = journal_calloc(1, sizeof *range);
    *range = (struct range){start, start + size, protect};
    pthread_mutex_lock(&lock);
    /* A range that lies inside a known one is part of it. */
    if (overlapping(range->start, range->end) || !tsearch(range, &ranges, compare)) {
        free(range);
        range = NULL;
    }
    /* A neighbour's red zone can reach only this far in. */
    bounds_poison(start, least(size, RED_ZONE), false);
    bounds_poison(start + size - least(size, RED_ZONE), least(size, RED_ZONE), false);
    if (range && protect)
        paint_red_zones(range, true);
    pthread_mutex_unlock(&lock);
}

void variables_freed(uint64_t start)
{
    pthread_mutex_lock(&lock);
    struct range *range = overlapping(start, start + 1);
    if (range && range->start == start)
        forget(range);
    pthread_mutex_unlock(&lock);
}

bool variables_find(uint64_t address, uint64_t *start, uint64_t *size)
{
    const struct range *range = NULL;
    pthread_mutex_lock(&lock);
    for (uint64_t distance = 0; distance <= RED_ZONE && !(range && range->protected); distance++) {
        range = overlapping(address - distance, address - distance + 1);
        if (!range || !range->protected)
            range = overlapping(address + distance, address + distance + 1);
    }
    bool found = range && range->protected;
    if (found) {
        *start = range->start;
        *size = range->end - range->start;
    }
    pthread_mutex_unlock(&lock);
    return found;
}
