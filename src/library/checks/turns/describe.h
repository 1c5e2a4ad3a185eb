/* What the patches are told of one launch or node. */
#pragma once

#include "access.h"
#include "evidence/replay.h"

/* Returns whether there are any to check. */
bool describe_views(struct access_turn *turn, const struct operation *launch);

void describe_tensors(struct access_turn *turn, const struct operation *node);

/* Whether the graph's nodes are to be told apart, and can be. */
bool describe_needs_turns(const struct replay *replay);
