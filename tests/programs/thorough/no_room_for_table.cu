// The card is full before the first launch, so the patches have to read the host's table.
// expect: kind=out-of-bounds access=read kernel=peek size=1000 offset=1000 modes=thorough on=sim
// expect: note="no room for its table"
#include "kernels.h"

static void run(bool bug)
{
    int *values;
    void *rest;
    size_t available, total;
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(cudaMemGetInfo(&available, &total));
    CHECK(cudaMalloc(&rest, available - 16 * MiB));
    LAUNCH(peek, 1, 1, 0, values, values, bug ? 250 : 249); // @launch
    CHECK(cudaDeviceSynchronize());
}
