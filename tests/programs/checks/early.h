/* Programmatic dependent launch. */
#pragma once

#include "../graphs/graph.h"

template <typename... Arguments>
cudaError_t launch_early(void *kernel, int threads, cudaStream_t stream, Arguments... values)
{
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {dim3(1), dim3(threads), 0, stream, &early, 1};
    void *arguments[] = {&values...};
    return cudaLaunchKernelExC(&config, kernel, arguments);
}

/* Reading weights before the wait is what the feature is for. */
__global__ void weigh(int *result, const int *values, const int *weights, bool waits)
{
    int weight = weights[thread_index()];
    if (waits)
        cudaGridDependencySynchronize();
    result[thread_index()] = ((const volatile int *)values)[thread_index()] * weight;
}

__global__ void produce(int *values, const int *weights)
{
    cudaTriggerProgrammaticLaunchCompletion();
    values[thread_index()] = weights[thread_index()] + 1;
}

__global__ void overwrite(int *values, bool waits)
{
    if (waits)
        cudaGridDependencySynchronize();
    values[thread_index()] = 7;
}

struct early_buffers {
    int *result, *values, *weights;
    cudaStream_t stream = new_stream();

    early_buffers()
    {
        CHECK(cudaMalloc(&result, 256));
        CHECK(cudaMalloc(&values, 260));
        CHECK(cudaMalloc(&weights, 264));
        LAUNCH(fill, 1, 64, stream, weights, 64);
    }
};
