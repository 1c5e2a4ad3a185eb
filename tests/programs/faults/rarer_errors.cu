// A kernel ends its context by a contained fault, a time-out, or tensor memory left allocated.
// expect: kind=kernel-fault kernel=die on=sim modes=sync,fast
// variant 226: error=226
// variant 702: error=702
// variant 721: error=721
#include "program.h"

__global__ void die(int *values, int error)
{
    if (error)
        sim_trap(error);
    *values = 1;
}

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, sizeof *values));
    LAUNCH(die, 1, 1, 0, values, bug ? atoi(program_variant) : 0); // @launch
    EXPECT(fetch(values) == 1);
}
