/* The latest operations on each buffer, with the bytes that they touched, for --checks=streams. */
#pragma once

#include "evidence/replay.h"
#include "footprint.h"

enum { HISTORY_LENGTH = 8 };

/* An operation, for as long as another may race with it. */
struct past_operation {
    struct order_point point;
    uint64_t launch; /* its id in the log; 0 for a copy or a memset */
    uint64_t stream_id;
    const char *api;
    uint32_t stack;
    const struct replay_node *node; /* only while that node's launch is being compared */
};

struct past_use {
    struct past_operation operation;
    bool writes;
    struct access_footprint footprint;
};

/* Oldest first. It is one block of memory, to free. */
struct history {
    uint32_t count, room;
    struct past_use uses[];
};

struct past_operation history_describe(const struct operation *operation);

/* Adds a use that nothing before it is unordered with, or else that of its stream's latest
 * operation. It forgets those that are then needless.
 * `*history` may be NULL. */
void history_add(struct history **history, const struct past_use *use);

void history_forget_stream(struct history *history, const struct stream *stream);

/* Where two footprints clash: both have a byte, and one of them writes it. */
struct clash {
    uint32_t bytes; /* how many; 0 if there is no clash */
    uint32_t first_bit;
    bool earlier_writes, later_writes; /* the first of them */
};

struct clash history_clash(const struct access_footprint *earlier,
                           const struct access_footprint *later);

/* Whether both have a byte at all. */
bool history_overlap(const struct access_footprint *a, const struct access_footprint *b);

void history_join(struct access_footprint *into, const struct access_footprint *part);

/* Sets the bits for a range of a buffer of `span` bytes. */
void history_mark_range(uint32_t bits[FOOTPRINT_WORDS], uint64_t span, uint64_t offset,
                        uint64_t length);
