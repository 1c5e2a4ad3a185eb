// The overrun buffer reaches the kernel inside a struct.
// expect: kind=out-of-bounds access=read kernel=last size=2048 offset=2048 argument=2 error=700
#include "program.h"

struct view {
    int count;
    const int *values;
};

__global__ void last(char extra, int *result, view source)
{
    *result = source.values[source.count - 1 + extra]; // @site
}

static void run(bool bug)
{
    int *result, *values;
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&values, 2048)); // @alloc
    CHECK(cudaMemset(values, 0, 2048));
    view source = {512, values};
    LAUNCH(last, 1, 1, 0, (char)bug, result, source); // @launch
    EXPECT(fetch(result) == 0);
}
