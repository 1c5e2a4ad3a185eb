// A store far past a local array.
// expect: kind=kernel-fault kernel=scratch error=native on=gpu no_hint=stack
// expect: dump.kind=local-out-of-bounds thorough.kind=local-out-of-bounds
#include "program.h"

__global__ void scratch(int *result, int index, int wanted)
{
    volatile int slots[64];
    slots[index] = 1; // @site
    *result = slots[wanted];
}

static void run(bool bug)
{
    int *result;
    CHECK(cudaMalloc(&result, sizeof(int)));
    LAUNCH(scratch, 1, 1, 0, result, bug ? 1000000 : 63, 63); // @launch
    EXPECT(fetch(result) == 1);
}
