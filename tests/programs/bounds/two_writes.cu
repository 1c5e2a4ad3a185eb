// Two separate overruns in one run. The first happens three times, and is reported once.
// expect: kind=out-of-bounds access=write kernel=poke size=400 offset=400 count=3
// also: kind=out-of-bounds access=write kernel=fill size=800 offset=800
#include "kernels.h"

static void run(bool bug)
{
    int *first, *second;
    CHECK(cudaMalloc(&first, 400));  // @alloc
    CHECK(cudaMalloc(&second, 800)); // @alloc2
    for (int i = 0; i < 3; i++)
        LAUNCH(poke, 1, 1, 0, first, bug ? 100 : 99); // @launch
    LAUNCH(fill, 1, 256, 0, second, bug ? 201 : 200); // @launch2
    EXPECT(fetch(second + 199) == 199);
}
