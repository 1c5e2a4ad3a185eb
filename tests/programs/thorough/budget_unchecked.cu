// What the budget leaves out is not waited for, and keeps its canaries.
// expect: kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 modes=thorough
// expect: options='--mode=fast --thorough-budget=1' kernels=2 checked_launches=4..6
#include "budget.h"

static __attribute__((noinline)) void step(int pause, int index)
{
    int *values;
    CHECK(cudaMallocAsync(&values, 1000, 0)); // @alloc
    LAUNCH(dawdle, 1, 1, 0, pause);
    LAUNCH(poke, 1, 1, 0, values, index); // @launch
    CHECK(cudaFreeAsync(values, 0));
}

static void run(bool bug)
{
    spend_head_start();
    for (volatile int i = 0; i < 3; i = i + 1) /* one call stack for all steps */
        step(i == 2 ? 1500 : 0, i == 2 && bug ? 250 : 249);
    EXPECT(cudaStreamQuery(0) == cudaErrorNotReady);
    CHECK(cudaDeviceSynchronize());
}
