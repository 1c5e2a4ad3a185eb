/* Checks accesses to shared memory against the end of what the block has. */
#pragma once

#include "rewrite/writer.h"

/* Keeps them out of the groups of global accesses, which run from elsewhere. */
void shared_keep_apart(struct listing *listing);

void shared_add(struct writer *writer);

bool shared_is_loaded(const struct listing *listing);

/* For the start of a block, which all of its threads pass. */
void shared_emit_fill(struct writer *writer);
