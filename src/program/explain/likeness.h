/* Decides whether a rerun went wrong in the same place as the launch that it repeats. The kernel
 * may have changed its own inputs, and the copies lie at other addresses. */
#pragma once

#include "diagnose/diagnosis.h"

/* Returns an explanation's `rerun` if it did, and otherwise NULL. */
json_t *likeness_judge(const struct diagnosis *original, const struct diagnosis *again);
