// Two kernels read beside a buffer, and only one of them is chosen for patching.
// expect: kind=out-of-bounds access=read size=400 modes=thorough note='spared some kernels'
// variant only: options=--kernel=after kernel=after offset=400
// variant skip: options=--skip-kernel=after kernel=before offset=-4
// variant both: options='--kernel=after|before --skip-kernel=before' kernel=after offset=400
#include "program.h"

__global__ void after(int *result, const int *values, int distance)
{
    *result = values[99 + distance];
}

__global__ void before(int *result, const int *values, int distance)
{
    *result = values[-distance];
}

/* The unchosen kernel runs often enough for the patches to be undone, and then put back. */
static void run(bool bug)
{
    int *result, *values;
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&values, 400)); // @alloc
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 4; i++)
            LAUNCH(after, 1, 1, 0, result, values, bug && round);
        for (int i = 0; i < 4; i++)
            LAUNCH(before, 1, 1, 0, result, values, bug && round);
    }
    CHECK(cudaDeviceSynchronize());
}
