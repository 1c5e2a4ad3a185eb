// NaNs that stay in padding or are written over, a mask of minus infinity, and integers with the
// bits of a NaN.
// expect: options=--checks=nan aging=no
#include "program.h"

#include <limits.h>
#include <math.h>

__global__ void set(float *values, float value, int first)
{
    values[first + thread_index()] = value;
}

__global__ void set_integers(int *values)
{
    values[thread_index()] = thread_index() % 2 ? -1 : INT_MAX;
}

__global__ void twice(float *out, const float *in)
{
    out[thread_index()] = 2 * in[thread_index()];
}

static void run(bool)
{
    float *in, *out, back[64];
    CHECK(cudaMalloc(&in, sizeof back));
    CHECK(cudaMalloc(&out, sizeof back));
    LAUNCH(set, 1, 61, 0, in, -INFINITY, 0);
    LAUNCH(set, 1, 3, 0, in, NAN, 61);
    LAUNCH(twice, 1, 64, 0, out, in);
    CHECK(cudaMemcpy(back, out, 61 * sizeof *back, cudaMemcpyDeviceToHost));
    LAUNCH(set, 1, 3, 0, out, 1.0F, 61);
    CHECK(cudaMemcpy(back, out, sizeof back, cudaMemcpyDeviceToHost));
    EXPECT(back[0] == -INFINITY && back[63] == 1);

    int *integers;
    CHECK(cudaMalloc(&integers, 64 * sizeof *integers));
    LAUNCH(set_integers, 1, 64, 0, integers);
    EXPECT(fetch(integers) == INT_MAX && fetch(integers + 1) == -1);
}
