/* Knows which streams have unfinished work, so that a free can wait for all of them.
 *
 * A framework's own pool never unmaps a freed array, and gives its memory only to later work in the
 * same stream. Programs count on that: FSDP2 frees an array while another stream still reads it. So
 * where gpuguard stands in for such a pool, each free gets a serial number, and has passed only
 * when every stream of the device has finished the work that it had at that time. */
#pragma once

#include "model/stream.h"

/* The program is queueing work in the stream. Returns the fence after it. */
struct fence busy_add_work(struct stream *stream);

/* The serial number for a free that is made now. Never 0. */
uint64_t busy_count_free(void);

/* Whether the device has finished with a buffer that was freed at `freed`. With a serial of 0, only
 * that stream counts. */
bool busy_free_passed(struct fence freed, uint64_t serial);

/* The same for all streams but the one that freed it. */
bool busy_others_passed(struct fence freed, uint64_t serial);

bool busy_any(struct device *device);

/* What the free has to wait for next in another stream, or zeros. Each stream has two at most. */
struct fence busy_holding_up(const struct stream *freer, uint64_t serial);

/* Whether a free has been found waiting for this stream since the last call. */
bool busy_holds_up_frees(struct stream *stream);
