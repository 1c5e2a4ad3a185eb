// A process on device 1 opens another's buffer on device 0, and reads past it.
// expect: kind=out-of-bounds access=read kernel=peek size=1024 offset=1024 error=any
// expect: on=sim aging=no
#include "kernels.h"

static void borrow(int from, long index)
{
    cudaIpcMemHandle_t handle;
    int *values, *result;
    EXPECT(read(from, &handle, sizeof handle) == sizeof handle);
    CHECK(cudaSetDevice(1));
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaIpcOpenMemHandle((void **)&values, handle, cudaIpcMemLazyEnablePeerAccess));
    LAUNCH(peek, 1, 1, 0, result, values, index); // @launch
    EXPECT(fetch(result) == 255 && fetch(values + 7) == 7);
    CHECK(cudaSetDevice(0));
    EXPECT(fetch(values + 8) == 8);
    CHECK(cudaIpcCloseMemHandle(values));
    exit(0);
}

static void run(bool bug)
{
    int channel[2], *values;
    CHECK(pipe(channel));
    pid_t child = fork();
    close(channel[child == 0]);
    if (child == 0)
        borrow(channel[0], bug ? 256 : 255);
    cudaIpcMemHandle_t handle;
    CHECK(cudaMalloc(&values, 1024));
    LAUNCH(fill, 1, 256, 0, values, 256);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaIpcGetMemHandle(&handle, values));
    EXPECT(write(channel[1], &handle, sizeof handle) == sizeof handle);
    int status;
    EXPECT(waitpid(child, &status, 0) == child);
    if (status) /* as a launcher does */
        exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}
