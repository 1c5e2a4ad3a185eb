/* Guesses which pointer each address was computed from, by following its high word. A wrong guess
 * costs only time. */
#pragma once

#include "rewrite/listing.h"
#include "rewrite/rewrite.h"

/* An origin has a bit for each of the copy's `pointers`, and these. The top bits tell apart the
 * loads that it may have come from. */
#define ORIGIN_POINTERS ((UINT64_C(1) << REWRITE_POINTERS) - 1)
#define ORIGIN_ARRAY (UINT64_C(1) << REWRITE_POINTERS) /* among the parameters */
#define ORIGIN_MEMORY (ORIGIN_ARRAY << 1)
#define ORIGIN_WINDOW (ORIGIN_ARRAY << 2) /* the address of a parameter */
enum { ORIGIN_LOADS_AT = REWRITE_POINTERS + 3, ORIGIN_PICKS_AT = 44 };
#define ORIGIN_PICKS (~UINT64_C(0) << ORIGIN_PICKS_AT) /* the loads from an array of parameters */

/* Whether the step loads 8 bytes of the parameters by an index. */
bool origins_picks_pointer(const struct step *step);

/* Lists the pointers in `copy`, and returns, to free, the origin of each step's address, or of
 * the pointer that it picks.
 * `variables` has the address of each 8 bytes of bank 4, or 0. NULL if the code is too tangled.
 * With `is_strict` an origin has every pointer that it can have, and not only the likely ones. */
uint64_t *origins_find(const struct listing *listing, const struct rewrite_request *request,
                       const uint64_t *variables, size_t variable_count, bool is_strict,
                       struct rewritten *copy);
