/* Kernels that checks put around a node of an instrumented graph. */
#include "model/escort.h"

#include "base/fatal.h"

#include <stdlib.h>
#include <string.h>

void escort_add(struct escort *escort, struct escort_kernel kernel, const void *parameter,
                size_t size)
{
    kernel.parameter = memcpy(calloc_or_die(1, size), parameter, size);
    escort->kernels = grow_or_die(escort->kernels, escort->count, sizeof kernel);
    escort->kernels[escort->count++] = kernel;
}

void escort_release(struct escort *escort)
{
    for (size_t i = 0; i < escort->count; i++)
        free(escort->kernels[i].parameter);
    free(escort->kernels);
}
