// Most indices were never written, and whichever thread loads one faults. The pattern that
// gpuguard put there is not shown as the program's data.
// expect: modes=thorough,copied options=--checks=init kind=uninitialized access=read kernel=gather
// expect: size=262144 argument=2 text="^(?![\s\S]*655,405)[\s\S]*64,536 were never"
// also: kind=out-of-bounds access=read kernel=gather size=4000 origin=index:2 values=2:0:999:0
#include "kernels.h"

constexpr int VALUES = 1000, INDICES = 65536;

__global__ void gather(int *out, const int *values, const int *indices)
{
    out[thread_index()] = values[indices[thread_index()]];
}

static void run(bool bug)
{
    int *out, *values, *indices;
    CHECK(cudaMalloc(&out, (INDICES + 64) * sizeof(int)));
    CHECK(cudaMalloc(&values, VALUES * sizeof(int)));   // @alloc2
    CHECK(cudaMalloc(&indices, INDICES * sizeof(int))); // @alloc
    if (!bug)
        CHECK(cudaMemset(indices, 0, INDICES * sizeof(int)));
    LAUNCH(fill, 1, VALUES, 0, values, VALUES);
    LAUNCH(fill, 1, VALUES, 0, indices, VALUES);
    LAUNCH(gather, INDICES / 256, 256, 0, out, values, indices); // @launch
    EXPECT(fetch(out + 7) == 7);
}
