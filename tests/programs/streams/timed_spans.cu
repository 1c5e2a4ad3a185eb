// An autotuner's loop. No check of gpuguard's runs inside a span that is repeated, and an overrun
// there is still found. On the simulated driver, a kernel takes one millisecond.
// expect: kind=out-of-bounds access=write kernel=poke_at size=1000 offset=1000 argument=0
// expect: note="timed work with events" modes=sync,fast origin=index:1:10:250
#include "kernels.h"

__global__ void poke_at(int *values, const int *index)
{
    values[*index] = 1;
}

static void run(bool bug)
{
    int *values, *indices, wanted[12] = {};
    wanted[10] = 249 + bug;
    cudaEvent_t start, end;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&end));
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(cudaMalloc(&indices, sizeof wanted));
    CHECK(cudaMemcpy(indices, wanted, sizeof wanted, cudaMemcpyHostToDevice));
    for (int i = 0; i < 12; i++) {
        float milliseconds;
        CHECK(cudaEventRecord(start));
        LAUNCH(poke_at, 1, 1, 0, values, indices + i); // @launch
        CHECK(cudaEventRecord(end));
        CHECK(cudaEventSynchronize(end));
        CHECK(cudaEventElapsedTime(&milliseconds, start, end));
#ifndef __CUDACC__
        EXPECT(i < 2 || milliseconds == 1 || bug);
#endif
    }
}
