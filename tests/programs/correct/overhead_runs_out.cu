// A large buffer does not fit beside the guard pages of many small ones, and the summary says why.
// expect: on=sim aging=no env=SIMCUDA_MEMORY_MIB=1024 options=--max-overhead=256M
// expect: note="ran out of memory, which gpuguard may have caused.* --max-overhead"
#include "kernels.h"

#include <gpuguard.h>

static void run(bool)
{
    void *buffer;
    for (int i = 0; i < 100; i++)
        CHECK(cudaMalloc(&buffer, 4096));
    EXPECT((cudaMalloc(&buffer, 900 * MiB) == cudaErrorMemoryAllocation) ==
           (bool)gpuguard_present());
}
