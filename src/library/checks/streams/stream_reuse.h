/* The part of --checks=streams that is about freed memory. A pool gives a freed buffer's memory to
 * later work in the same stream at once. That is a race if another stream may still be using it.
 *
 * gpuguard's heap does not reuse memory so soon. So this follows where the framework's own pool
 * would have: its placeholders say so, and otherwise it is the stream's next buffer of that
 * size. */
#pragma once

#include "checks/streams/race.h"

/* The buffer is being freed in the stream. `placeholder` is 0 unless the pool gave it one. */
void stream_reuse_freed(struct allocation *buffer, const struct stream *stream,
                        uint64_t placeholder);

void stream_reuse_allocated(const struct allocation *buffer, const struct stream *stream);

/* `race->later` writes the buffer. Fills in the rest if that races with the memory's last user. */
void stream_reuse_look_for_race(const struct allocation *buffer, struct race *race);

/* Whether that could find one. */
bool stream_reuse_may_race(const struct allocation *buffer);
