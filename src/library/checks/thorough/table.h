/* Makes the access table usable by a context's kernels. */
#pragma once

#include "model/context.h"
#include "model/stream.h"
#include "turn.h"

struct turn_kernels {
    CUfunction begin, end;
};

/* Of the context's copy; 0 until it has one. */
uint64_t table_address(const struct context *context);

/* Gives it one. Call it once, with the context current. */
void table_attach(struct context *context);
void table_share(struct context *green, const struct context *primary);

/* Call both before a patched kernel or a graph is launched, the second with its stream held. */
void table_pin(struct context *context);
void table_update(struct stream *stream);

/* Sets where those that run around a launch find the table and leave their results. NULL until the
 * context has a table. */
const struct turn_kernels *table_turn_kernels(const struct context *context,
                                              struct turn_launch *launch);
