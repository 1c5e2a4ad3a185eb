// An output that no kernel wrote is copied to the host. One that is partly filled is no error.
// expect: modes=thorough,copied options=--checks=init kind=uninitialized access=read size=200
// expect: offset=0
#include "kernels.h"

static void run(bool bug)
{
    int *kept, results[50];
    CHECK(cudaMalloc(&kept, sizeof results)); // @alloc
    LAUNCH(poke, 1, 1, 0, kept, 49);
    CHECK(cudaMemcpy(results, kept, sizeof results - 4 * bug, cudaMemcpyDeviceToHost)); // @call
}
