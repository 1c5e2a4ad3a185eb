// With a lower alignment, a read just past a buffer of odd size faults.
// expect: kind=out-of-bounds access=read kernel=peek size=4016 offset=4016 argument=1 error=700
// expect: options=--align=16
#include "kernels.h"

static void run(bool bug)
{
    int *result, *values;
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&values, 4016));                         // @alloc
    LAUNCH(peek, 1, 1, 0, result, values, bug ? 1004 : 1003); // @launch
    CHECK(cudaDeviceSynchronize());
}
