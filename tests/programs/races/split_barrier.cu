// The halves of a block reach different barriers.
// expect: on=gpu modes=thorough options=--checks=races kind=barrier-misuse access=null
// expect: kernel=take_sides other=take_sides text="the other barrier is at" hint=branch
#include "program.h"

__global__ void take_sides(int *values, bool by_thread)
{
    int i = thread_index();
    if ((by_thread ? threadIdx.x / 128 : blockIdx.x) % 2) {
        values[i] += 1;
        __syncthreads();
        values[i] *= 3;
    } else {
        atomicAdd(&values[i], 2);
        __syncthreads();
        atomicXor(&values[i], 1);
    }
}

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 8 * 256 * sizeof(int)));
    CHECK(cudaMemset(values, 0, 8 * 256 * sizeof(int)));
    LAUNCH(take_sides, 8, 256, 0, values, bug); // @launch
    EXPECT(fetch(values) == 3);
}
