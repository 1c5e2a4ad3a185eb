/* Keeps freed blocks mapped and armed, so that a framework's next allocation of that size costs no
 * driver call. Everything here needs the state lock. */
#pragma once

#include "heap/block.h"

/* `stream` is where the free was queued; NULL if the device has finished with the block. */
void cache_put(struct block *block, struct stream *stream);

/* The block that a buffer first used on `stream` (NULL: anywhere) should reuse, or NULL. It may be
 * larger than the layout, and stays in the cache until cache_remove. */
struct block *cache_choose(struct device *device, enum block_kind kind, struct layout layout,
                           const struct stream *stream);
void cache_remove(struct block *block);

/* Destroys idle blocks, so that `bytes` more stay near the program's own peak. */
void cache_make_room(struct device *device, uint64_t bytes);

/* Destroys the blocks that have been cached for `age` nanoseconds or more. */
void cache_trim(struct device *device, uint64_t age);
