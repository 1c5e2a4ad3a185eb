/* Flags through which a stream tells the host, or another stream, how far it has come. */
#pragma once

#include "kernels.h"

__global__ void publish(int *values, int count, volatile int *flag)
{
    for (int i = 0; i < count; i++)
        values[i] = i;
#ifdef __CUDACC__
    __threadfence_system();
#endif
    *flag = 1;
}

__attribute__((no_sanitize("thread"))) inline void raise_flag(void *flag)
{
    *(volatile int *)flag = 1;
}

__attribute__((no_sanitize("thread"))) inline void wait_for(volatile int *flag)
{
    while (!*flag)
        usleep(100);
}
