/* Decides how soon after a launch its canaries are checked. A later check finds the same damage,
 * but has more launches to choose the culprit from. */
#pragma once

#include "checks/check.h"

struct launch_plan {
    uint32_t buffers; /* how many of the launch's buffers are to be checked */
    bool routine;     /* it has run clean before, so sync mode does not wait for its check */
    bool is_covered;  /* by its checked copy, so it needs no canary written or checked */
};

/* Also sets the launch's `checked_at_once`. */
struct launch_plan schedule_launch(const struct work *work);

/* Whether the stream has gone long enough without a check. */
bool schedule_batch_is_due(const struct stream *stream, const struct kernel *last);

/* Whether this launch of a graph gets a check after each node, or only one after them all.
 * `launches` counts those since the graph last changed. */
bool schedule_node_checks(const struct replay *replay, uint64_t launches);

/* What a check comes after. */
enum check_occasion { AFTER_BATCH, AFTER_ROUTINE_LAUNCH, AFTER_LAUNCH };

/* How many buffers besides the stream's window a check should cover. */
uint64_t schedule_others(const struct stream *stream, enum check_occasion occasion);
uint64_t schedule_others_after_graph(const struct stream *stream, bool had_node_checks);
