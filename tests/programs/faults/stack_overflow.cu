// Recursion runs past the 1 KiB that a thread's stack has by default.
// expect: kind=kernel-fault|stack-overflow kernel=recurse error=native on=gpu
// expect: dump.kind=stack-overflow dump.text=1,024 dump.hint=stack
// expect: thorough.kind=stack-overflow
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

static void run(bool bug)
{
    int *result;
    CHECK(cudaMalloc(&result, sizeof(int)));
    LAUNCH(recurse, 1, 1, 0, result, bug ? 10000 : 3); // @launch
    EXPECT(fetch(result) == 3);
}
