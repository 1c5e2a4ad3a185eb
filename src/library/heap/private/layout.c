/* Where a buffer and its canaries lie in a block, and the size classes of blocks. */
#include "heap/private/layout.h"

#include "canary.h"
#include "record/journal.h"

enum { LEAST_FRONT = 256, LEAST_BACK = 64 };

static struct layout with_canaries(struct layout layout)
{
    layout.front = (uint16_t)least(layout.offset, CANARY_WIDTH);
    layout.back = (uint16_t)least(layout.bytes - layout.offset - layout.size, CANARY_WIDTH);
    return layout;
}

struct layout layout_guarded(uint64_t size, uint64_t align, uint64_t page)
{
    struct layout layout = {.bytes = round_up(size + settings.slack, page),
                            .size = size,
                            .ends_at_guard = settings.guard != GUARD_FRONT};
    if (layout.ends_at_guard)
        layout.offset = (layout.bytes - size - settings.slack) / align * align;
    return with_canaries(layout);
}

struct layout layout_at_front(struct layout layout)
{
    layout.ends_at_guard = false;
    layout.offset = 0;
    return with_canaries(layout);
}

static struct layout in_cell(uint64_t size, uint64_t align, uint64_t front, uint64_t back)
{
    struct layout layout = {.offset = most(align, front), .size = size};
    uint64_t needed = layout.offset + size + settings.slack + back;
    layout.bytes = size_class_round_up(round_up(needed, align));
    return with_canaries(layout);
}

struct layout layout_packed(uint64_t size, uint64_t align)
{
    return in_cell(size, align, LEAST_FRONT, LEAST_BACK);
}

struct layout layout_shared(uint64_t size, uint64_t align)
{
    return in_cell(size, align, CANARY_WIDTH, CANARY_WIDTH);
}

struct layout layout_stretched(struct layout layout, uint64_t bytes)
{
    layout.surplus = bytes - layout.bytes;
    layout.bytes = bytes;
    if (layout.ends_at_guard)
        layout.offset += layout.surplus;
    return with_canaries(layout);
}

/* The "buffer" of the result is the part of the block that every neighbour fills. Alignment moves
 * a buffer that ends at the guard by less than CANARY_WIDTH, or else it is not covered. */
struct layout layout_for_neighbours(struct layout layout)
{
    uint64_t shared = layout_neighbourhood(&layout) * NEIGHBOUR_STEP;
    uint64_t front = CANARY_WIDTH, back = CANARY_WIDTH;
    if (layout.ends_at_guard) {
        uint64_t play = least(settings.align, CANARY_WIDTH);
        layout.offset = layout.bytes - settings.slack - shared;
        layout.size = shared - least(shared, play);
        front += NEIGHBOUR_STEP + play;
        back += play;
    } else {
        layout.size = shared;
        back += NEIGHBOUR_STEP;
    }
    layout.front = (uint16_t)least(layout.offset, front);
    layout.back = (uint16_t)least(layout.bytes - layout.offset - layout.size, back);
    return layout;
}

static bool range_is_canary(const struct layout *layout, uint64_t begin, uint64_t length)
{
    uint64_t end = begin + length, buffer_end = layout->offset + layout->size;
    return length == 0 ||
           (begin >= layout->offset - layout->front && end <= buffer_end + layout->back &&
            (layout->size == 0 || end <= layout->offset || begin >= buffer_end));
}

bool layout_covers(const struct layout *wider, const struct layout *layout)
{
    return range_is_canary(wider, layout->offset - layout->front, layout->front) &&
           range_is_canary(wider, layout->offset + layout->size, layout->back);
}

static unsigned log2_of(uint64_t bytes)
{
    return 63 - (unsigned)__builtin_clzll(bytes);
}

uint64_t size_class_round_up(uint64_t bytes)
{
    uint64_t steps = bytes <= 64 * KIB ? 1 : bytes <= MIB ? 8 : SIZE_CLASS_STEPS;
    return round_up(bytes, (UINT64_C(1) << log2_of(bytes)) / steps);
}

unsigned size_class_of(uint64_t bytes)
{
    unsigned power = log2_of(bytes);
    return (power - 1) * SIZE_CLASS_STEPS + (unsigned)(bytes * SIZE_CLASS_STEPS >> power);
}
