// A short program is checked in full, its repeated launches too.
// expect: kind=out-of-bounds access=read kernel=peek size=1000 offset=1000 modes=thorough
// expect: options='--mode=fast --thorough-budget=1' kernels=1 checked_kernels=1 checked_launches=20
#include "kernels.h"

static void run(bool bug)
{
    int *result, *values;
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    for (int i = 0; i < 20; i++)
        LAUNCH(peek, 1, 1, 0, result, values, bug && i == 19 ? 250 : 249); // @launch
    CHECK(cudaDeviceSynchronize());
}
