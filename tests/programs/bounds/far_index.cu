// An index gigabytes out of range: only the arguments say which buffer was meant.
// expect: kind=out-of-bounds access=write kernel=poke size=4096 offset=2800000000 argument=0
// expect: error=700 no_hint=wrap,index
#include "kernels.h"

static void run(bool bug)
{
    int *values, *other;
    CHECK(cudaMalloc(&values, 4096)); // @alloc
    for (int i = 0; i < 16; i++)
        CHECK(cudaMalloc(&other, 512));
    LAUNCH(poke, 1, 1, 0, values, bug ? 700000000 : 7); // @launch
    EXPECT(fetch(values + 7) == 1);
}
