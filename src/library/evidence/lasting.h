/* The error that CUDA would have given for good, had a checked copy not skipped a wild access. The
 * context lives, so a test runner can take the error back. Safe from any thread. */
#pragma once

#include "model/context.h"

void lasting_set(const struct device *device, CUresult error);
CUresult lasting_of(const struct device *device);

/* That of the current context's device, or CUDA_SUCCESS. It costs one load until there is one. */
CUresult lasting_error(void);

/* Returns whether there was one. */
bool lasting_clear(void);
