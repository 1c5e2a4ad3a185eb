// A buffer from a kernel's own malloc is misused in a later kernel.
// expect: on=gpu modes=thorough size=40 kernel=use text="from a kernel's malloc"
// variant after: kind=out-of-bounds access=write offset=40
// variant before: kind=out-of-bounds access=read offset=-4
// variant freed: kind=use-after-free access=read offset=36
// variant freed_twice: kind=double-free access=null kernel=release error=719
#include "program.h"

__global__ void make(int **buffer)
{
    *buffer = (int *)malloc(10 * sizeof(int));
}

__global__ void use(int **buffer, int *result, int written, int read)
{
    if (written)
        (*buffer)[written] = 9; // @site:after
    *result = (*buffer)[read];  // @site:before
}

__global__ void release(int **buffer)
{
    free(*buffer);
}

/* Many threads reuse each other's memory, at other sizes. */
__global__ void churn(int *failures)
{
    for (int round = 0; round < 20; round++) {
        int count = 1 + (thread_index() * 7 + round * 13) % 50;
        volatile char *bytes = new char[count];
        for (int i = 0; i < count; i++)
            bytes[i] = round;
        if (bytes[count - 1] != round)
            atomicAdd(failures, 1);
        delete[] bytes;
    }
}

static void run(bool bug)
{
    int **buffer, *result;
    CHECK(cudaMalloc(&buffer, sizeof *buffer));
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMemset(result, 0, sizeof *result));
    LAUNCH(churn, 4, 64, 0, result);
    EXPECT(fetch(result) == 0);
    LAUNCH(make, 1, 1, 0, buffer);
    LAUNCH(use, 1, 1, 0, buffer, result, bug && variant("after") ? 10 : 9,
           bug && variant("before") ? -1 : 9);
    EXPECT(fetch(result) == 9 || bug);
    LAUNCH(release, 1, 1, 0, buffer);
    if (bug && variant("freed"))
        LAUNCH(use, 1, 1, 0, buffer, result, 0, 9); // @launch:freed
    if (bug && variant("freed_twice"))
        LAUNCH(release, 1, 1, 0, buffer); // @launch:freed_twice
    CHECK(cudaDeviceSynchronize());
}
