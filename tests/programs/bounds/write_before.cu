// A write at index -1. A buffer that fills its pages has no canary in front, only the gap.
// expect: kind=out-of-bounds access=write kernel=poke offset=-4 argument=0 no_hint=wrap,threads
// variant 4000: size=4000 hint=index rerun=yes thread=0,0,0
// variant 2097152: size=2097152 error=700
#include "kernels.h"

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, atoi(program_variant))); // @alloc
    LAUNCH(poke, 1, 1, 0, values, bug ? -1 : 0);       // @launch
    CHECK(cudaDeviceSynchronize());
    EXPECT(bug || fetch(values) == 1);
}
