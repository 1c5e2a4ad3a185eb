// A kernel that is not chosen is still queued when another of its module is first launched.
// expect: kind=out-of-bounds access=read kernel=peek size=400 offset=-4 modes=thorough
// expect: options=--kernel=peek
#include "kernels.h"

static void run(bool bug)
{
    int *result, *values;
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&values, 400)); // @alloc
    LAUNCH(fill, 1, 100, 0, values, 100);
    LAUNCH(dawdle, 1, 1, 0, 300);
    LAUNCH(fill, 1, 100, 0, values, 100);
    LAUNCH(peek, 1, 1, 0, result, values, bug ? -1 : 99); // @launch
    EXPECT(fetch(result) == 99 || bug);
}
