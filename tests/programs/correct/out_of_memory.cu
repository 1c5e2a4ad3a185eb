// An allocation that cannot succeed gives the usual code, and the program carries on.
#include "kernels.h"

static void run(bool)
{
    int *values;
    size_t pitch;
    EXPECT(cudaMalloc(&values, 4096 * GiB) == cudaErrorMemoryAllocation);
    EXPECT(cudaMalloc(&values, SIZE_MAX - 100) == cudaErrorMemoryAllocation);
    EXPECT(cudaMallocAsync(&values, 4096 * GiB, 0) == cudaErrorMemoryAllocation);
    EXPECT(cudaMallocPitch(&values, &pitch, MiB, 4 * MiB) == cudaErrorMemoryAllocation);
    CUdeviceptr nothing;
    EXPECT(cuMemAlloc(&nothing, 0) == CUDA_ERROR_INVALID_VALUE);
    cudaGetLastError();
    CHECK(cudaMalloc(&values, 4));
    LAUNCH(poke, 1, 1, 0, values, 0);
    EXPECT(fetch(values) == 1);
}
