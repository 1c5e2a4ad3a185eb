/* Stands in for --thorough in a build without the Sanitizer API's headers. */
#include "base/fatal.h"
#include "checks/thorough.h"

#include <stdlib.h>

void thorough_attach(void)
{
    fatal("--thorough cannot run: this gpuguard was built without the Compute Sanitizer API's "
          "headers; run scripts/setup and build it again");
}

/* A process with --thorough has stopped at the message above. */
bool thorough_prepare_launch(__attribute__((unused)) const struct launch_call *call,
                             __attribute__((unused)) struct kernel *kernel,
                             __attribute__((unused)) struct context *context,
                             __attribute__((unused)) bool captured)
{
    abort();
}

void thorough_update_table(__attribute__((unused)) struct stream *stream) {}

void thorough_prepare_node(__attribute__((unused)) CUfunction function) {}
