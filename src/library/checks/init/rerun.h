/* Shows whether what a launch finds in shared memory makes a difference. */
#pragma once

#include "model/log.h"

/* Runs it again on copies of its outputs, with other contents there each time. False if the results
 * differ, and if it cannot be run so. */
bool rerun_is_unaffected(const struct operation *launch, struct context *context, uint32_t round);
