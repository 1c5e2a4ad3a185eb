// With the guard page in front, a read at index -1 faults.
// expect: kind=out-of-bounds access=read kernel=peek size=4000 offset=-4 argument=1 error=700
// expect: options=--guard=front dump.hint=index
#include "kernels.h"

static void run(bool bug)
{
    int *result, *values;
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&values, 4000));                    // @alloc
    LAUNCH(peek, 1, 1, 0, result, values, bug ? -1 : 0); // @launch
    CHECK(cudaDeviceSynchronize());
}
