/* Builds the items of one record frame in memory. A zeroed struct is an empty frame. */
#pragma once

#include "common/record.h"

#include <stdbool.h>

struct frame {
    char *bytes;
    size_t size;
    size_t capacity;
    size_t last_item;
    struct frame_mention *mentions;
};

void frame_add(struct frame *frame, enum record_type type, const void *fixed, size_t size);

/* These extend the tail of the last item. NULL text is empty. */
void frame_add_tail(struct frame *frame, const void *bytes, size_t size);
void frame_add_text(struct frame *frame, const char *text);

/* True the first time it is asked about this type and id, so that each is written once. */
bool frame_first_mention(struct frame *frame, enum record_type type, uint64_t id);

void frame_release(struct frame *frame);
