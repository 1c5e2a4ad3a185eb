/* Under --checks=streams, catches the host at a copy's pinned memory before it has waited. */
#pragma once

#include "evidence/span.h"
#include "model/log.h"

/* These watch the pages that hold nothing else, of a buffer that gpuguard allocated. The second is
 * for a copy that has finished, and returns whether there are any. */
void watch_source(struct span source, const struct operation *copy);
bool watch_target(struct span target, const struct operation *copy);

/* Where the host first wrote to the source of the copy with this serial number, or 0. */
uint32_t watch_writer(uint64_t serial);

void watch_end_awaited(void);
void watch_end_within(struct span span);
