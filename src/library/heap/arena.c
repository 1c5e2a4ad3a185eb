/* The reserved address space that guarded slots come from. */
#include "heap/arena.h"

#include "base/fatal.h"
#include "base/slab.h"
#include "heap/bounds.h"
#include "model/busy.h"
#include "record/journal.h"

#include <sys/resource.h>
#include <utlist.h>

/* A slot is a whole number of units. An odd number of pages in a unit keeps a wild offset that is a
 * power of two from landing in another slot's buffer. */
#define UNIT (257 * ARENA_PAGE)
#define LEAST_GAP (256 * MIB)
#define LARGEST_ARENA (32768 * GIB)
enum { LIMIT_SHARE = 16 };
_Static_assert(UNIT == ACCESS_UNIT_BYTES && LARGEST_ARENA / UNIT <= ACCESS_UNITS, "see access.h");

static uint64_t arena_start, unit_count, cursor, mapped_units;
static struct slot **units;
static struct slot *to_unmap;

uint64_t arena_address_budget(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur / LIMIT_SHARE;
}

static void reserve(void)
{
    static bool tried;
    if (tried)
        return;
    tried = true;
    uint64_t largest = least(LARGEST_ARENA, arena_address_budget());
    if (largest < LARGEST_ARENA)
        journal_note("Address space is limited (ulimit -v), so guard pages got only 1/%d of it.",
                     LIMIT_SHARE);
    for (uint64_t size = largest / UNIT * UNIT; size >= 2 * UNIT; size = size / 2 / UNIT * UNIT) {
        CUdeviceptr start;
        if (driver.cuMemAddressReserve(&start, size, ARENA_PAGE, 0, 0) == CUDA_SUCCESS) {
            arena_start = round_up(start, UNIT);
            unit_count = (start + size - arena_start) / UNIT;
            units = calloc_or_die(unit_count, sizeof *units);
            bounds_set_arena(arena_start, unit_count * UNIT);
            return;
        }
    }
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
    shadow_vacate(slot);
    slab_give(slot, sizeof *slot);
}

/* Finds `count` units in a row with nothing mapped, and returns the first; or -1. */
static int64_t next_free_run(uint64_t count)
{
    uint64_t run = 0;
    for (uint64_t step = 0; count <= unit_count && step < unit_count + count; step++) {
        uint64_t unit = (cursor + step) % unit_count;
        run = units[unit] && units[unit]->mapped ? 0 : unit == 0 ? 1 : run + 1;
        if (run == count)
            return (int64_t)(unit + 1 - count);
    }
    return -1;
}

static CUresult set_access(uint64_t base, uint64_t bytes, uint64_t devices, CUmemAccess_flags flags)
{
    CUmemAccessDesc grants[DEVICE_LIMIT];
    size_t count = 0;
    for (; devices; devices &= devices - 1) {
        CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE,
                                  .id = __builtin_ctzll(devices)};
        grants[count++] = (CUmemAccessDesc){location, flags};
    }
    return count ? driver.cuMemSetAccess(base, bytes, grants, count) : CUDA_SUCCESS;
}

CUresult arena_set_access(uint64_t base, uint64_t bytes, uint64_t devices)
{
    return set_access(base, bytes, devices, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

struct slot *arena_map(CUmemGenericAllocationHandle memory, uint64_t bytes, int device,
                       uint64_t peers)
{
    reserve();
    uint64_t span = round_up(bytes + 2 * gap_around(bytes), UNIT);
    int64_t first = next_free_run(span / UNIT);
    if (first < 0) {
        journal_note("Some buffers have no guard pages: address space for them ran out.");
        return NULL;
    }
    uint64_t start = arena_start + (uint64_t)first * UNIT;
    uint64_t base = start + (span - bytes) / 2 / ARENA_PAGE * ARENA_PAGE;
    if (driver.cuMemMap(base, bytes, 0, memory, 0) != CUDA_SUCCESS)
        return NULL;
    if (arena_set_access(base, bytes, peers | UINT64_C(1) << device) != CUDA_SUCCESS) {
        driver.cuMemUnmap(base, bytes);
        return NULL;
    }

    struct slot *slot = slab_take(sizeof *slot);
    *slot = (struct slot){start, span, base, bytes, .peers = peers, .mapped = true};
    for (cursor = (uint64_t)first; cursor < (uint64_t)first + span / UNIT; cursor++) {
        clear(cursor);
        units[cursor] = slot;
    }
    mapped_units += span / UNIT;
    bounds_allow(slot, base, base + bytes);
    return slot; /* NOLINT(clang-analyzer-unix.Malloc): a slot has at least one unit */
}

void arena_set_peers(struct slot *slot, uint64_t peers)
{
    arena_set_access(slot->base, slot->bytes, peers & ~slot->peers);
    set_access(slot->base, slot->bytes, slot->peers & ~peers, CU_MEM_ACCESS_FLAGS_PROT_NONE);
    slot->peers = peers;
}

void arena_unmap(struct slot *slot)
{
    driver.cuMemUnmap(slot->base, slot->bytes);
    bounds_allow(slot, 0, 0);
    slot->mapped = false;
    mapped_units -= slot->span / UNIT;
}

void arena_unmap_later(struct slot *slot)
{
    DL_APPEND(to_unmap, slot);
}

void arena_collect(void)
{
    struct slot *slot, *next;
    DL_FOREACH_SAFE (to_unmap, slot, next) {
        if (busy_free_passed(slot->freed, slot->free_serial)) {
            DL_DELETE(to_unmap, slot);
            arena_unmap(slot);
        }
    }
}

struct fence arena_unmap_fence(void)
{
    return to_unmap ? to_unmap->prev->freed : (struct fence){0};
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
