/* Decides how soon after a launch its canaries are checked. A later check finds the same damage,
 * but has more launches to choose the culprit from. Everything here needs the state lock. */
#pragma once

#include "evidence/replay.h"

/* Sets the launch's `checked_at_once`. Returns how many of its buffers are to be checked. */
uint32_t schedule_launch(struct operation *launch);

/* Whether the stream has gone long enough without a check. */
bool schedule_batch_is_due(const struct stream *stream);

/* Whether this launch of a graph gets a check after each node, or only one after them all.
 * `launches` counts those since the graph last changed. */
bool schedule_node_checks(const struct replay *replay, uint64_t launches);

/* How many buffers besides the stream's window a check should cover. */
uint64_t schedule_others(const struct stream *stream, bool thoroughly);
uint64_t schedule_others_after_graph(const struct stream *stream, bool had_node_checks);
