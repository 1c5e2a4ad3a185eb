/* Appends the checks to a kernel's code, and leads each group of accesses through its own. */
#pragma once

#include "rewrite/listing.h"
#include "rewrite/rewrite.h"

/* `out` gets the whole new code, and `copy` its guesses and the size of its added parameter.
 * `origins` is from origins_find. Raises `*registers` if need be. Returns why it cannot be done, or
 * NULL. */
const char *stubs_add(struct assembly *out, const struct listing *listing, const uint64_t *origins,
                      const uint64_t *strict_origins, const struct rewrite_request *request,
                      struct rewritten *copy, uint32_t *registers);
