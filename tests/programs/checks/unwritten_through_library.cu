// One of a library's kernels leaves a buffer's tail unwritten, and the next two take that to the
// host. In the twin the tail is loaded too, and changes nothing.
// expect: modes=thorough,copied options=--checks=init kind=uninitialized access=read size=512
// expect: kernel=. offset=384
// expect: text="128 bytes from offset 384[\s\S]*rest was last written by kernel \S*ones"
#include "program.h"

namespace cub
{
__global__ void ones(double *out, int count)
{
    if (thread_index() < count)
        out[thread_index()] = 1;
}

__global__ void halve(float *out, const double *in)
{
    out[thread_index()] = (float)(in[thread_index()] / 2);
}

__global__ void total(float *sum, const float *in, int count)
{
    *sum = 0;
    for (int i = 0; i < count; i++)
        *sum += in[i];
}
} // namespace cub

static void run(bool bug)
{
    double *ones;
    float *halves, *sum, result;
    CHECK(cudaMalloc(&ones, 64 * sizeof *ones)); // @alloc
    CHECK(cudaMalloc(&halves, 64 * sizeof *halves));
    CHECK(cudaMalloc(&sum, sizeof *sum));
    LAUNCH(cub::ones, 1, 64, 0, ones, 48);
    LAUNCH(cub::halve, 1, 64, 0, halves, ones); // @launch
    LAUNCH(cub::total, 1, 1, 0, sum, halves, bug ? 64 : 48);
    CHECK(cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost));
    EXPECT(result == 24 || bug);
}
