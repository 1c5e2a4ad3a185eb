// Memory from the device's own malloc is not gpuguard's, and gives no finding.
// expect: on=gpu
#include "program.h"

__global__ void use_heap(int *result, int count)
{
    volatile int *values = (int *)malloc(count * sizeof(int));
    for (int i = 0; i < count; i++)
        values[i] = i;
    *result = values[count - 1];
    free((void *)values);
}

static void run(bool)
{
    int *result;
    CHECK(cudaMalloc(&result, sizeof(int)));
    LAUNCH(use_heap, 1, 1, 0, result, 10);
    EXPECT(fetch(result) == 9);
}
