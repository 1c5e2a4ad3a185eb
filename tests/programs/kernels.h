/* Kernels for the programs whose bug is in the host code. */
#pragma once

#include "program.h"

/* Stores 0 to count - 1. */
__global__ void fill(int *values, int count)
{
    if (thread_index() < count)
        values[thread_index()] = thread_index();
}

__global__ void increment(int *values, int count)
{
    if (thread_index() < count)
        values[thread_index()] += 1;
}

__global__ void poke(int *values, long index)
{
    values[index] = 1;
}

__global__ void peek(int *result, const int *values, long index)
{
    *result = values[index];
}

__global__ void dawdle(int milliseconds)
{
    device_pause(milliseconds);
}
