/* Puts a map that is too large for a parameter into device memory, in stream order. */
#pragma once

#include "checks/checked/added.h"

/* Returns its address, or 0. It stays there until the stream's next. The caller holds the stream's
 * lock and not the state lock. */
uint64_t upload_map(struct stream *stream, const struct large_map *large);
