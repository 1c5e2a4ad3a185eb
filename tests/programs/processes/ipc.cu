// A second process opens a buffer through legacy IPC, and writes to it.
// expect: aging=no
// variant guarded:
// variant packed: options=--max-overhead=0 guarded=0
#include "kernels.h"

static void borrow(int from)
{
    cudaIpcMemHandle_t handle;
    void *values;
    EXPECT(read(from, &handle, sizeof handle) == sizeof handle);
    CHECK(cudaIpcOpenMemHandle(&values, handle, cudaIpcMemLazyEnablePeerAccess));
    LAUNCH(increment, 1, 250, 0, (int *)values, 250);
    EXPECT(fetch((int *)values + 249) == 250);
    CHECK(cudaIpcCloseMemHandle(values));
    exit(0);
}

static void run(bool)
{
    int channel[2], *values;
    CHECK(pipe(channel));
    pid_t child = fork();
    close(channel[child == 0]);
    if (child == 0)
        borrow(channel[0]);
    cudaIpcMemHandle_t handle;
    CHECK(cudaMalloc(&values, 1000));
    LAUNCH(fill, 1, 250, 0, values, 250);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaIpcGetMemHandle(&handle, values));
    EXPECT(write(channel[1], &handle, sizeof handle) == sizeof handle);
    EXPECT(child_succeeded(child));
    EXPECT(fetch(values + 7) == 8);
    CHECK(cudaFree(values));
}
