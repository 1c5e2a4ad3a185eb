/* The latest operations on each buffer, with the bytes that they touched. */
#include "checks/streams/history.h"

#include "base/fatal.h"
#include "base/platform.h"

#include <stdlib.h>
#include <string.h>

struct past_operation history_describe(const struct operation *operation)
{
    return (struct past_operation){
        .point = {operation->fence.stream, operation->serial},
        .launch = operation->kind <= OPERATION_GRAPH_LAUNCH ? operation->id : 0,
        .stream_id = operation->stream_id,
        .api = operation->api,
        .stack = operation->stack,
    };
}

/* Whether whatever clashes with the earlier one clashes with the later one too. */
static bool covers(const struct access_footprint *later, const struct access_footprint *earlier)
{
    uint32_t left = 0;
    for (size_t i = 0; i < FOOTPRINT_WORDS; i++) {
        uint32_t written = later->bytes[FOOTPRINT_WRITTEN][i];
        left |= (earlier->bytes[FOOTPRINT_WRITTEN][i] & ~written) |
                (earlier->bytes[FOOTPRINT_READ][i] & ~(written | later->bytes[FOOTPRINT_READ][i]));
    }
    return !left;
}

static void remove_use(struct history *history, uint32_t index)
{
    history->count--;
    memmove(&history->uses[index], &history->uses[index + 1],
            (history->count - index) * sizeof *history->uses);
}

/* The oldest that only reads, or else the oldest. */
static uint32_t least_useful(const struct history *history)
{
    uint32_t index = 0;
    while (index < history->count && history->uses[index].writes)
        index++;
    return index < history->count ? index : 0;
}

void history_add(struct history **history, const struct past_use *use)
{
    struct history *uses = *history;
    for (uint32_t i = uses ? uses->count : 0; i-- > 0;) {
        const struct past_use *earlier = &uses->uses[i];
        if (order_precedes_all(earlier->operation.point) ||
            (earlier->operation.point.serial <= use->operation.point.serial &&
             order_precedes(earlier->operation.point, use->operation.point.stream) &&
             covers(&use->footprint, &earlier->footprint)))
            remove_use(uses, i);
    }
    if (uses && uses->count == HISTORY_LENGTH)
        remove_use(uses, least_useful(uses));
    uint32_t count = uses ? uses->count : 0;
    if (!uses || count == uses->room) {
        uses = realloc(uses, sizeof *uses + (count + 1) * sizeof *use);
        if (!uses)
            fatal("out of host memory");
        uses->room = count + 1;
    }
    uses->uses[count] = *use;
    uses->count = count + 1;
    *history = uses;
}

void history_forget_stream(struct history *history, const struct stream *stream)
{
    for (uint32_t i = history ? history->count : 0; i-- > 0;) {
        if (history->uses[i].operation.point.stream == stream)
            remove_use(history, i);
    }
}

static uint32_t touched(const struct access_footprint *footprint, size_t word)
{
    return footprint->bytes[FOOTPRINT_READ][word] | footprint->bytes[FOOTPRINT_WRITTEN][word];
}

struct clash history_clash(const struct access_footprint *earlier,
                           const struct access_footprint *later)
{
    struct clash clash = {0};
    for (uint32_t i = 0; i < FOOTPRINT_WORDS; i++) {
        uint32_t first = earlier->bytes[FOOTPRINT_WRITTEN][i],
                 second = later->bytes[FOOTPRINT_WRITTEN][i];
        uint32_t bits = touched(earlier, i) & touched(later, i) & (first | second);
        if (bits && !clash.bytes) {
            uint32_t bit = (uint32_t)__builtin_ctz(bits);
            clash = (struct clash){0, 32 * i + bit, first >> bit & 1, second >> bit & 1};
        }
        clash.bytes += (uint32_t)__builtin_popcount(bits);
    }
    return clash;
}

bool history_overlap(const struct access_footprint *a, const struct access_footprint *b)
{
    uint32_t both = 0;
    for (size_t i = 0; i < FOOTPRINT_WORDS; i++)
        both |= touched(a, i) & touched(b, i);
    return both;
}

void history_join(struct access_footprint *into, const struct access_footprint *part)
{
    into->has_atomics |= part->has_atomics;
    for (size_t side = 0; side < LENGTH(into->bytes); side++) {
        for (size_t i = 0; i < FOOTPRINT_WORDS; i++)
            into->bytes[side][i] |= part->bytes[side][i];
    }
}

void history_mark_range(uint32_t bits[FOOTPRINT_WORDS], uint64_t span, uint64_t offset,
                        uint64_t length)
{
    uint32_t shift = footprint_shift(span);
    for (uint32_t part = 0; part < FOOTPRINT_LINES; part++) {
        uint64_t line = footprint_line(part, shift) * FOOTPRINT_LINE;
        uint64_t begin = most(line, offset), end = least(line + FOOTPRINT_LINE, offset + length);
        if (begin >= end)
            continue;
        uint64_t mask = UINT64_MAX >> (FOOTPRINT_LINE - (end - begin)) << (begin - line);
        bits[2 * (size_t)part] |= (uint32_t)mask;
        bits[2 * (size_t)part + 1] |= (uint32_t)(mask >> 32);
    }
}
