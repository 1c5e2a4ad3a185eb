/* Stands in for --thorough in a build without the Sanitizer API's headers. */
#include "launch/thorough.h"

#include <stdlib.h>

const char *thorough_attach(void)
{
    return "this gpuguard was built without the Compute Sanitizer API's headers; run scripts/setup "
           "and build it again";
}

/* A process with --thorough has stopped at the message above. */
void thorough_prepare(__attribute__((unused)) const struct launch_call *call,
                      __attribute__((unused)) struct kernel *kernel,
                      __attribute__((unused)) struct context *context,
                      __attribute__((unused)) bool in_graph)
{
    abort();
}
