// Long after the budget has run out, a read of one element too many is found where it is new.
// expect: kind=out-of-bounds access=read kernel=peek size=1000 offset=1000 modes=thorough
// expect: options='--mode=fast --thorough-budget=1' text='checked every access in \d launches'
// expect: kernels=3 checked_kernels=3 checked_launches=4..9
// variant kernel:
// variant call_site:
// variant remainder:
// variant sync: options=--thorough-budget=1
#include "budget.h"

static int *result;

static __attribute__((noinline)) void step(int count, bool overread)
{
    int *values;
    CHECK(cudaMallocAsync(&values, count * sizeof(int), 0)); // @alloc
    LAUNCH(fill, 1, 256, 0, values, count);
    if (variant("call_site") && count != 250)
        LAUNCH(peek, 1, 1, 0, result, values, 0);
    if (variant("remainder") || count == 250)
        LAUNCH(peek, 1, 1, 0, result, values, count - !overread); // @launch
    CHECK(cudaFreeAsync(values, 0));
}

static void run(bool bug)
{
    CHECK(cudaMalloc(&result, sizeof(int)));
    spend_head_start();
    for (volatile int i = 0; i <= 200; i = i + 1) /* one call stack for all steps */
        step(i < 200 ? 256 : 250, i == 200 && bug);
    EXPECT(fetch(result) == 249 || bug);
}
