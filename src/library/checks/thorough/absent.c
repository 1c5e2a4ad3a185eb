/* Stands in for --thorough in a build without the Sanitizer API's headers. */
#include "base/fatal.h"
#include "checks/check.h"
#include "checks/thorough/table.h"
#include "checks/thorough/thorough.h"

void thorough_attach(void)
{
    fatal("--thorough cannot run: this gpuguard was built without the Compute Sanitizer API's "
          "headers; run scripts/setup and build it again");
}

const struct check thorough_check;

const struct turn_kernels *table_turn_kernels(__attribute__((unused)) const struct context *context,
                                              __attribute__((unused)) struct turn_launch *launch)
{
    return NULL;
}
