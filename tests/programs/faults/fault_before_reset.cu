// A kernel faults, and the program resets the device without having asked how it went.
// expect: on=sim kind=kernel-fault kernel=poke modes=fast error=any thorough.kind=out-of-bounds
// expect: options=--gpu-dump=off env=SIMCUDA_FAULT_QUEUE=0
#include "kernels.h"

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 4096));
    LAUNCH(dawdle, 1, 1, 0, 20);
    START(poke, 1, 1, 0, values, bug ? 1024 : 1023);
    usleep(100000);
    cuDevicePrimaryCtxReset(0);
}
