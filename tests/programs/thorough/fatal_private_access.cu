// The same for a thread's stack, for shared memory, and for a host array that many blocks read.
// expect: modes=thorough on=gpu
// variant stack: kind=stack-overflow kernel=recurse text=1,024 hint=stack
// variant shared: kind=misaligned kernel=store_shared
// variant host_array: kind=host-pointer kernel=sum_all access=read
#include "program.h"

__device__ __noinline__ int descend(int depth)
{
    volatile int frame[16];
    frame[depth % 16] = 1;
    return depth ? descend(depth - 1) + frame[depth % 16] : 0;
}

__global__ void recurse(int *result, int depth)
{
    *result = descend(depth);
}

__global__ void store_shared(int *result, int offset)
{
    __shared__ int tile[8];
    *(volatile int *)((char *)tile + offset) = 3; // @site:shared
    *result = tile[1];
}

__global__ void sum_all(int *result, const int *values)
{
    *result = 3 + __ldg(values + thread_index()); // @site:host_array
}

static void run(bool bug)
{
    int *result, *values, *host = (int *)calloc(MiB, 4);
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&values, 4 * MiB));
    CHECK(cudaMemset(values, 0, 4 * MiB));
    if (variant("stack"))
        LAUNCH(recurse, 1, 1, 0, result, bug ? 10000 : 3); // @launch:stack
    if (variant("shared"))
        LAUNCH(store_shared, 1, 1, 0, result, bug ? 2 : 4); // @launch:shared
    if (variant("host_array"))
        LAUNCH(sum_all, 4096, 256, 0, result, bug ? host : values); // @launch:host_array
    EXPECT(fetch(result) == 3);
    free(host);
}
