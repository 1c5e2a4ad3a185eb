// A signal ends the process after a fault. test_dump_policy.py runs the bug.
// expect: on=sim
#include "kernels.h"

#include <signal.h>

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 1024));
    START(poke, 1, 1, 0, values, bug ? 256 : 255);
    if (cudaDeviceSynchronize() != cudaSuccess)
        raise(atoi(program_variant));
}
