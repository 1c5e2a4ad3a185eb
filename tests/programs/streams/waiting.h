/* For programs whose device work waits for the host, and which a wait after a launch would hang. */
#pragma once

#include "kernels.h"

/* gpuguard gives up on a launch after two seconds. A stretch of host code that ends sooner than
 * this did not have to be rescued that way. */
constexpr double NO_TIME_OUT = 1.9;

inline double seconds()
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Also loads `increment`: loading a kernel lazily would itself wait for the device. */
inline int *new_counter(cudaStream_t stream)
{
    int *counter;
    CHECK(cudaMalloc(&counter, sizeof(int)));
    CHECK(cudaMemsetAsync(counter, 0, sizeof(int), stream));
    LAUNCH(increment, 1, 1, stream, counter, 0);
    CHECK(cudaStreamSynchronize(stream));
    return counter;
}

inline volatile int *new_flag()
{
    int *flag;
    CHECK(cudaHostAlloc(&flag, sizeof(int), cudaHostAllocMapped));
    *flag = 0;
    return flag;
}

static __device__ inline void await(const volatile int *flag, int value)
{
    while (*flag < value)
        device_pause(1);
}
