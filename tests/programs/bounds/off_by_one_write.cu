// 64 threads write a 63-int buffer.
// expect: kind=out-of-bounds access=write kernel=number size=252 offset=252 argument=0
// expect: hint=threads no_hint=wrap,index rerun=yes block=0,0,0 thread=63,0,0
#include "program.h"

__global__ void number(int *values)
{
    values[threadIdx.x] = threadIdx.x; // @site
}

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 63 * sizeof(int))); // @alloc
    LAUNCH(number, 1, bug ? 64 : 63, 0, values);  // @launch
    EXPECT(fetch(values + 62) == 62);
    CHECK(cudaFree(values));
}
