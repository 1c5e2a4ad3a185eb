// A write that, without gpuguard, lands inside the next live buffer.
// expect: kind=out-of-bounds access=write kernel=poke size=1024 offset=1200 argument=0 error=700
// expect: no_hint=threads
#include "kernels.h"

static void run(bool bug)
{
    int *first, *second;
    CHECK(cudaMalloc(&first, 1024)); // @alloc
    CHECK(cudaMalloc(&second, 2048));
    CHECK(cudaMemset(second, 0, 2048));
    LAUNCH(poke, 1, 1, 0, first, bug ? 300 : 255); // @launch
    EXPECT(fetch(second + 44) == 0);
}
