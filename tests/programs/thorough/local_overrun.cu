// A read of a local array goes far enough to leave the frame.
// expect: kind=local-out-of-bounds access=read kernel=pick block=0,0,0 thread=0,0,0
// expect: on=gpu modes=thorough
#include "program.h"

__global__ void pick(int *result, int count, int index)
{
    volatile int slots[64];
    for (int i = 0; i < count; i++)
        slots[i] = i;
    *result = slots[index]; // @site
}

static void run(bool bug)
{
    int *result;
    CHECK(cudaMalloc(&result, sizeof(int)));
    LAUNCH(pick, 1, 1, 0, result, 64, bug ? 80 : 63); // @launch
    CHECK(cudaDeviceSynchronize());
    EXPECT(bug || fetch(result) == 63);
}
