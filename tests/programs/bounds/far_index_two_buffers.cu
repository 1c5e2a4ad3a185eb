// By type and distance, a far address could be either buffer's. The machine code says whose.
// expect: on=gpu kind=out-of-bounds access=write kernel=poke_both error=700
// variant first: dump.size=4096 dump.argument=0 thorough.size=4096
// variant second: dump.size=8192 dump.argument=1 thorough.size=8192
#include "program.h"

__global__ void poke_both(int *first, int *second, long first_index, long second_index)
{
    first[first_index] = 1;
    second[second_index] = 2;
}

static void run(bool bug)
{
    int *first, *second;
    long far = bug ? 7000000000 : 7;
    CHECK(cudaMalloc(&first, 4096));  // @alloc:first
    CHECK(cudaMalloc(&second, 8192)); // @alloc:second
    LAUNCH(poke_both, 1, 1, 0, first, second, variant("first") ? far : 7,
           variant("second") ? far : 7);
    EXPECT(fetch(first + 7) == 1 && fetch(second + 7) == 2);
}
