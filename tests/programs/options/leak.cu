// A buffer outlives main.
// expect: kind=leak kernel=null size=3000 options=--leak-check
#include "kernels.h"

static void run(bool bug)
{
    int *kept, *freed;
    CHECK(cudaMalloc(&kept, 3000)); // @alloc
    CHECK(cudaMalloc(&freed, 1000));
    LAUNCH(poke, 1, 1, 0, kept, 0);
    CHECK(cudaFree(freed));
    if (!bug)
        CHECK(cudaFree(kept));
}
