// A busy stream gets to write a new buffer's canaries, but only after another has overrun it.
// expect: kind=out-of-bounds access=write kernel=poke_and_stay size=1500 offset=1500 argument=0
#include "kernels.h"

__global__ void poke_and_stay(int *values, int index, int milliseconds)
{
    values[index] = 1;
    device_pause(milliseconds);
}

static void run(bool bug)
{
    int *values, *others;
    cudaStream_t busy = new_stream(), quick = new_stream();
    CHECK(cudaMalloc(&others, 512));
    LAUNCH(poke_and_stay, 1, 1, quick, others, 0, 0);
    LAUNCH(dawdle, 1, 1, busy, 50);
    CHECK(cudaMalloc(&values, 1500)); // @alloc
    LAUNCH(dawdle, 1, 1, busy, 0);
    LAUNCH(poke_and_stay, 1, 1, quick, values, 374 + bug, 100); // @launch
    CHECK(cudaDeviceSynchronize());
}
