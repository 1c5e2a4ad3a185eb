/* Divides an annotated pool into pieces, and tells --thorough which of their bytes are forbidden.
 *
 * A pool can be far larger than the table of forbidden bytes. So the table gets only the ends of a
 * freed region, and those ends of a gap that touch a live region. */
#include "heap/private/pieces.h"

#include "heap/bounds.h"
#include "heap/private/ranges.h"
#include "record/journal.h"

#include <utlist.h>

enum { FREED_LIMIT = 1024 };

static struct slot *freed; /* oldest first */
static size_t freed_count;

struct slot *pieces_at(uint64_t address)
{
    return ranges_overlapping(RANGES_PIECES, address, 1);
}

/* The piece at the address, if that is in the same pool. A piece's `base` and `bytes` are its
 * pool's. */
static struct slot *sibling(const struct slot *piece, uint64_t address)
{
    return address - piece->base < piece->bytes ? pieces_at(address) : NULL;
}

static struct slot *before(const struct slot *piece)
{
    return sibling(piece, piece->start - 1);
}

static struct slot *after(const struct slot *piece)
{
    return sibling(piece, piece_end(piece));
}

static bool is_gap(const struct slot *piece)
{
    return piece && !piece->allocation;
}

static void allow_ends(const struct slot *piece)
{
    uint64_t reach = least(piece->span, PIECE_REACH);
    bounds_poison(piece->start, reach, false);
    if (piece->span > reach)
        bounds_poison(piece_end(piece) - reach, reach, false);
}

/* Call it when the piece, which may be NULL, or one of its neighbours has changed. */
static void update_bounds(const struct slot *piece)
{
    if (!bounds_table || !piece || piece_is_live(piece))
        return;
    allow_ends(piece);
    /* A kernel that was not waited for may still have a right to those bytes. */
    if (streams_wait_for_host())
        return;
    bool follows_region = piece_is_live(before(piece));
    uint64_t reach = least(piece->span, PIECE_REACH);
    uint64_t slack = follows_region ? least(settings.slack, piece->span) : 0;
    if ((follows_region || !is_gap(piece)) && slack < reach)
        bounds_poison(piece->start + slack, reach - slack, true);
    reach = least(reach, piece->span - slack);
    if (piece_is_live(after(piece)) || !is_gap(piece))
        bounds_poison(piece_end(piece) - reach, reach, true);
}

static void update_neighbours(const struct slot *piece)
{
    update_bounds(before(piece));
    update_bounds(after(piece));
}

static struct slot *insert(uint64_t start, uint64_t end)
{
    const struct slot *pool = ranges_overlapping(RANGES_POOLS, start, 1);
    struct slot *piece = slot_create(start, end - start, pool->start, pool->span);
    ranges_insert(RANGES_PIECES, piece);
    return piece;
}

static void discard(struct slot *piece)
{
    allow_ends(piece);
    if (piece->allocation) {
        DL_DELETE(freed, piece);
        freed_count--;
    }
    ranges_remove(RANGES_PIECES, piece);
}

/* Makes one gap of a gap or freed region and the gaps beside it. */
static void dissolve(struct slot *piece)
{
    struct slot *left = before(piece), *right = after(piece);
    uint64_t start = piece->start, end = piece_end(piece);
    if (is_gap(left)) {
        start = left->start;
        discard(left);
    }
    if (is_gap(right)) {
        end = piece_end(right);
        discard(right);
    }
    discard(piece);
    update_bounds(insert(start, end));
}

/* Leaves a vacant range with no piece. Returns with the bounds of its neighbours out of date. */
static void cut_out(uint64_t start, uint64_t end)
{
    uint64_t low = start, high = end;
    struct slot *piece;
    while ((piece = ranges_overlapping(RANGES_PIECES, start, end - start))) {
        low = least(low, piece->start);
        high = most(high, piece_end(piece));
        discard(piece);
    }
    if (low < start)
        dissolve(insert(low, start));
    if (end < high)
        dissolve(insert(end, high));
}

void pieces_start_pool(const struct slot *pool)
{
    insert(pool->start, piece_end(pool));
}

static void mark_freed(struct slot *region, uint32_t stack)
{
    allocation_mark_freed(region->allocation, ALLOCATION_FREED, stack);
    DL_APPEND(freed, region);
    freed_count++;
}

void pieces_end_pool(const struct slot *pool, uint32_t stack)
{
    struct slot *piece;
    while ((piece = ranges_overlapping(RANGES_PIECES, pool->start, pool->span))) {
        if (piece_is_live(piece))
            mark_freed(piece, stack);
        discard(piece);
    }
}

bool pieces_are_vacant(uint64_t address, uint64_t size)
{
    for (const struct slot *piece = pieces_at(address); piece && !piece_is_live(piece);
         piece = after(piece)) {
        if (size <= piece_end(piece) - address)
            return true;
    }
    return false;
}

void pieces_occupy(struct device *device, struct record_allocation facts)
{
    cut_out(facts.address, facts.address + facts.size);
    struct slot *region = insert(facts.address, facts.address + facts.size);
    slot_occupy(region, device, facts);
    update_neighbours(region);
}

void pieces_resize(struct slot *region, uint64_t size)
{
    uint64_t old_end = piece_end(region), end = region->start + size;
    if (end > old_end)
        cut_out(old_end, end);
    region->span = region->allocation->facts.size = region->allocation->facts.territory_size = size;
    if (end < old_end)
        dissolve(insert(end, old_end));
    /* The bytes that it gave up were between it and a freed region, which had --slack from it. */
    update_bounds(end < old_end ? sibling(region, old_end) : after(region));
}

void pieces_free(struct slot *region, uint32_t stack)
{
    mark_freed(region, stack);
    update_bounds(region);
    update_neighbours(region);
    if (freed_count > FREED_LIMIT)
        dissolve(freed);
}

struct slot *pieces_region_beside(const struct slot *gap, uint64_t address)
{
    struct slot *left = before(gap), *right = after(gap);
    uint64_t from_left = piece_is_live(left) ? address - gap->start : PIECE_REACH;
    uint64_t from_right = piece_is_live(right) ? piece_end(gap) - 1 - address : PIECE_REACH;
    if (least(from_left, from_right) >= PIECE_REACH)
        return NULL;
    return from_left <= from_right ? left : right;
}
