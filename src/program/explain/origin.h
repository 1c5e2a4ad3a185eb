/* Finds the value that made the bad address. Each returns an explanation's `origin`, or NULL. */
#pragma once

#include "explain/rerun.h"
#include "explain/suspects.h"

/* A canary or a pointer, which have too many bits to fit the address by chance. */
json_t *origin_by_match(const struct inputs *inputs);

/* The suspect, if the launch goes wrong with it and runs clean with it alone replaced. One that
 * the kernel itself changes, such as a counter, is not the value that the launch began with. */
json_t *origin_by_test(struct rerun *rerun, const struct suspect *suspect);
