/* What a checked copy does for --checks=init and streams: it grades a load of unwritten words, and
 * adds an access to its buffer's footprint. The rules are those of kernels/access_checks.h. */
#pragma once

#include "rewrite/judge.h"

/* The body of a judge. An address in shared memory has the end of that for its high word. */
void watch_emit(struct assembly *out, const struct judge *judge);
