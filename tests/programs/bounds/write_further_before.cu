// A write well before a buffer is not explained by index -1.
// expect: kind=out-of-bounds access=write kernel=poke size=4000 offset=-400 argument=0
// expect: no_hint=index,wrap,threads text=--guard=front|--thorough options=--explain=no rerun=no
#include "kernels.h"

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 4000));                // @alloc
    LAUNCH(poke, 1, 1, 0, values, bug ? -100 : 100); // @launch
    CHECK(cudaDeviceSynchronize());
}
