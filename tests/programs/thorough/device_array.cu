// One element is written past a __device__ array.
// expect: kind=out-of-bounds access=write kernel=tally size=200 offset=200 block=0,0,0
// expect: thread=50,0,0 on=gpu modes=thorough guarded=0
#include "program.h"

__device__ int counts[50];

__global__ void tally(int value)
{
    counts[threadIdx.x] = value; // @site
}

static void run(bool bug)
{
    int last;
    LAUNCH(tally, 1, bug ? 51 : 50, 0, 7); // @launch
    CHECK(cudaMemcpyFromSymbol(&last, counts, sizeof last, 49 * sizeof(int)));
    EXPECT(last == 7);
}
