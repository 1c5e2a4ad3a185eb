/* The reserved address space that guarded slots come from. */
#include "heap/private/arena.h"

#include "base/fatal.h"
#include "heap/bounds.h"
#include "heap/mapped.h"
#include "record/journal.h"

#include <sys/resource.h>

/* A slot is a whole number of units. An odd number of pages in a unit keeps a wild offset that is a
 * power of two from landing in another slot's buffer. */
#define UNIT (257 * GPU_PAGE)
#define LEAST_GAP (256 * MIB)
#define LARGEST_ARENA (32768 * GIB) /* a freed address comes back after some 65,000 others */
enum { LIMIT_SHARE = 16 };
_Static_assert(UNIT == ACCESS_UNIT_BYTES && LARGEST_ARENA / UNIT <= ACCESS_UNITS, "see access.h");

static uint64_t arena_start, unit_count, cursor, mapped_units;
static struct slot **units;

uint64_t arena_address_budget(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur / LIMIT_SHARE;
}

static void reserve(void)
{
    uint64_t largest = least(LARGEST_ARENA, arena_address_budget());
    if (largest < LARGEST_ARENA)
        journal_note("Address space is limited (ulimit -v), so guard pages got only 1/%d of it. "
                     "Raise that limit.",
                     LIMIT_SHARE);
    for (uint64_t size = largest / UNIT * UNIT; size >= 2 * UNIT; size = size / 2 / UNIT * UNIT) {
        CUdeviceptr start;
        if (DRIVER(cuMemAddressReserve(&start, size, GPU_PAGE, 0, 0)) == CUDA_SUCCESS) {
            arena_start = round_up(start, UNIT);
            unit_count = (start + size - arena_start) / UNIT;
            units = calloc_or_die(unit_count, sizeof *units);
            bounds_set_arena(arena_start, unit_count * UNIT);
            mapped_set_arena(arena_start, unit_count * UNIT);
            return;
        }
    }
}

void arena_reserve(void)
{
    static struct lock lock = {.rank = LOCK_ARENA};
    static bool asked;
    LOCK_HOLD(&lock);
    if (!asked)
        reserve();
    asked = true;
}

/* A 32-bit index into a buffer wraps by no more than its size, and a byte offset by 4 GiB. */
static uint64_t gap_around(uint64_t bytes)
{
    return bytes < GIB ? LEAST_GAP : bytes + 4 * GIB;
}

static void clear(uint64_t unit)
{
    struct slot *slot = units[unit];
    if (!slot)
        return;
    for (uint64_t i = 0; i < slot->span / UNIT; i++)
        units[(slot->start - arena_start) / UNIT + i] = NULL;
    slot_destroy(slot);
}

static uint64_t base_in(uint64_t first_unit, uint64_t span, uint64_t bytes)
{
    return arena_start + first_unit * UNIT + (span - bytes) / 2 / GPU_PAGE * GPU_PAGE;
}

/* Finds units in a row with nothing mapped, and returns the first; or -1. A buffer that crosses a
 * multiple of 4 GiB fails a checked copy's quick check, so a few more places are tried for that. */
static int64_t next_free_run(uint64_t span, uint64_t bytes)
{
    uint64_t run = 0, count = span / UNIT, tries = 4 * GIB / UNIT + 1;
    int64_t found = -1;
    for (uint64_t step = 0; tries && count <= unit_count && step < unit_count + count; step++) {
        uint64_t unit = (cursor + step) % unit_count;
        run = units[unit] && units[unit]->mapped ? 0 : unit == 0 ? 1 : run + 1;
        if (run < count)
            continue;
        uint64_t first = unit + 1 - count, base = base_in(first, span, bytes);
        if ((base ^ (base + bytes - 1)) < 4 * GIB)
            return (int64_t)first;
        found = found < 0 ? (int64_t)first : found;
        tries--;
    }
    return found;
}

struct slot *arena_claim(uint64_t bytes)
{
    uint64_t span = round_up(bytes + 2 * gap_around(bytes), UNIT);
    int64_t first = next_free_run(span, bytes);
    if (first < 0) {
        journal_note("Some buffers have no guard pages: address space for them ran out.");
        return NULL;
    }
    uint64_t start = arena_start + (uint64_t)first * UNIT;
    uint64_t base = base_in((uint64_t)first, span, bytes);
    struct slot *slot = slot_create(start, span, base, bytes);
    for (cursor = (uint64_t)first; cursor < (uint64_t)first + span / UNIT; cursor++) {
        clear(cursor);
        units[cursor] = slot;
    }
    mapped_units += span / UNIT;
    bounds_allow(start, span, base, base + bytes);
    mapped_note(start, span, base, bytes);
    return slot; /* NOLINT(clang-analyzer-unix.Malloc): a slot has at least one unit */
}

void arena_give_back(struct slot *slot)
{
    bounds_allow(slot->start, slot->span, 0, 0);
    mapped_note(slot->start, slot->span, 0, 0);
    slot->mapped = false;
    mapped_units -= slot->span / UNIT;
}

struct slot *arena_find(uint64_t address)
{
    uint64_t offset = address - arena_start;
    return offset < unit_count * UNIT ? units[offset / UNIT] : NULL;
}

bool arena_crowded(void)
{
    return mapped_units > unit_count / 2;
}

bool arena_nearly_full(void)
{
    return mapped_units > unit_count - unit_count / 4;
}
