// Buffers of many sizes reuse each other's memory, and what is unwritten gets a weight of zero.
// expect: aging=no
#include "kernels.h"

__global__ void weigh(float *total, const float *values, int count, float weight)
{
    for (int i = 0; i < count; i += 16)
        *total += values[i] * weight;
}

static void run(bool)
{
    float *total, *values;
    CHECK(cudaMalloc(&total, sizeof(float)));
    CHECK(cudaMemset(total, 0, sizeof(float)));
    for (int step = 0; step < 100; step++) {
        int count = 100 + step * 7919 % 10000;
        CHECK(cudaMallocAsync(&values, count * sizeof(float), 0));
        LAUNCH(weigh, 1, 1, 0, total, values, count, 0.0f);
        CHECK(cudaFreeAsync(values, 0));
    }
    EXPECT(fetch(total) == 0);
}
