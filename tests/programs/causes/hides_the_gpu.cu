// The helper cannot start CUDA, as on a card that is full or in exclusive mode.
// expect: kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 argument=0 on=sim
// expect: rerun=no text="helper process cannot use the GPU"
#include "kernels.h"

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    setenv("SIMCUDA_DEVICES", "0", 1);
    LAUNCH(poke, 1, 1, 0, values, bug ? 250 : 249); // @launch
    CHECK(cudaDeviceSynchronize());
}
