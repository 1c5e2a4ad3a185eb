/* The environment switches that make frameworks allocate each array from the driver. */
#include "common/pools.h"

#include <stdlib.h>

void pools_set_switches(void)
{
    /* JAX ignores case, so the start-up hook can tell our choice from the user's. */
    setenv("XLA_PYTHON_CLIENT_ALLOCATOR", "CUDA_ASYNC", 0);
    setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false", 1);
    setenv("JULIA_CUDA_MEMORY_POOL", "none", 0);
    setenv("TF_GPU_ALLOCATOR", "cuda_malloc", 0);
}
