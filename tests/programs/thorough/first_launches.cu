// With a limit on launches, a late bad read of a known shape is given up, and a new shape is not.
// expect: kind=out-of-bounds access=read kernel=peek size=1000 offset=1004 modes=thorough
// expect: options=--thorough-launches=2 note='past --thorough-launches'
#include "kernels.h"

static void run(bool bug)
{
    int *result, *values;
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    for (int i = 0; i < 10; i++)
        LAUNCH(peek, 1, 1, 0, result, values, bug && i == 9 ? 250 : 249);
    for (int i = 0; i < 2; i++)
        LAUNCH(peek, 2, 1, 0, result, values, bug && i == 1 ? 251 : 249); // @launch
    CHECK(cudaDeviceSynchronize());
}
