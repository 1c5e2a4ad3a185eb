/* --thorough: has the Compute Sanitizer API patch the program's kernels. Hold no lock. */
#pragma once

#include "fault/history.h"

/* Call it before the driver's cuInit. Returns NULL, or why --thorough cannot work. */
const char *thorough_attach(void);

/* Call it before the kernel is launched, or put in a graph.  */
void thorough_prepare(const struct launch_call *call, struct kernel *kernel,
                      struct context *context, bool in_graph);
