/* Puts a map that is too large for a parameter into device memory. These return its address, or 0.
 */
#pragma once

#include "checks/checked/added.h"

struct upload;

/* In stream order. It stays there for the launch that follows. Hold the stream's lock. */
uint64_t upload_for_stream(struct stream *stream, const struct large_map *large);

/* At once, for a graph's node. It stays there until `*kept` is retired and `after` has passed. */
uint64_t upload_for_graph(struct upload **kept, struct context *context,
                          const struct large_map *large);

/* The same for memory with nothing in it. */
uint64_t upload_reserve(struct upload **kept, struct context *context, size_t size);
void upload_retire(struct upload **kept, struct fence after);

/* Replaces a node's map where it lies, in stream order. False if there is no room. */
bool upload_again(struct upload *kept, const struct stream *stream, const struct large_map *large);
