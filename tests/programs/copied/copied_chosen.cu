// After many good launches, one reads an element too many. It is checked because it is new.
// expect: kind=out-of-bounds access=read kernel=peek size=1000 offset=1000 on=gpu modes=sync,fast
// variant budget: options=--thorough-budget=0.1 kernels=2 checked_kernels=2 checked_launches=4..40
// variant limit: options=--thorough-launches=2 note='past --thorough-launches'
#include "kernels.h"

static __attribute__((noinline)) void step(int *result, int count, bool overread)
{
    int *values;
    CHECK(cudaMallocAsync(&values, count * sizeof(int), 0)); // @alloc
    LAUNCH(fill, 1, count, 0, values, count);
    LAUNCH(peek, count / 256 + 1, 1, 0, result, values, count - !overread); // @launch
    CHECK(cudaFreeAsync(values, 0));
}

static void run(bool bug)
{
    int *result;
    CHECK(cudaMalloc(&result, sizeof(int)));
    for (volatile int i = 0; i <= 200; i = i + 1) /* one call stack for all steps */
        step(result, i < 200 ? 256 : 250, i == 200 && bug);
    EXPECT(fetch(result) == (bug ? 0 : 249));
}
