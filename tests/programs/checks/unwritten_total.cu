// An atomic add to a total that was never zeroed.
// expect: on=gpu modes=thorough,copied options=--checks=init kind=uninitialized access=read
// expect: kernel=count
// expect: size=4 argument=0 offset=0
#include "program.h"

__global__ void count(int *total)
{
    atomicAdd(total, 1); // @site
}

static void run(bool bug)
{
    int *total;
    CHECK(cudaMalloc(&total, sizeof *total)); // @alloc
    if (!bug)
        CHECK(cudaMemset(total, 0, sizeof *total));
    LAUNCH(count, 8, 128, 0, total); // @launch
    EXPECT(fetch(total) == 1024 || bug);
}
