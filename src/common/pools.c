/* The environment switches that make frameworks allocate each array from the driver. */
#include "common/pools.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An explicit choice of backend is the user's to make; the summary then says that the pool stayed
 * whole. PyTorch reads only the first of its two variables that is set. */
static void split_pytorch(void)
{
    const char *name = "PYTORCH_CUDA_ALLOC_CONF";
    if (!getenv(name) && getenv("PYTORCH_ALLOC_CONF"))
        name = "PYTORCH_ALLOC_CONF";
    const char *settings = getenv(name);
    if (!settings)
        settings = "";
    if (strstr(settings, "backend"))
        return;

    char *joined;
    const char *comma = settings[strspn(settings, " ")] ? "," : "";
    if (asprintf(&joined, "backend:cudaMallocAsync%s%s", comma, settings) < 0)
        return;
    setenv(name, joined, 1);
    free(joined);
}

void pools_set_switches(void)
{
    split_pytorch();
    setenv("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async", 0);
    setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false", 1);
    setenv("JULIA_CUDA_MEMORY_POOL", "none", 0);
    setenv("TF_GPU_ALLOCATOR", "cuda_malloc", 0);
}
