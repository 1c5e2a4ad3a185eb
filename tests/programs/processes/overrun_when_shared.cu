// The canary of an exported buffer is checked only by its owner, whoever has damaged it.
// expect: kind=out-of-bounds access=write size=1000 offset=1000 aging=no on=sim modes=sync,fast
// variant borrower: text="write by another process, or by a launch below"
// variant owner: kernel=poke rerun=yes
#include "kernels.h"

static void borrow(int from, long index)
{
    cudaIpcMemHandle_t handle;
    void *values;
    EXPECT(read(from, &handle, sizeof handle) == sizeof handle);
    CHECK(cudaIpcOpenMemHandle(&values, handle, cudaIpcMemLazyEnablePeerAccess));
    LAUNCH(poke, 1, 1, 0, (int *)values, index);
    CHECK(cudaDeviceSynchronize());
    exit(0);
}

static void run(bool bug)
{
    int channel[2], *values;
    CHECK(pipe(channel));
    pid_t child = fork();
    close(channel[child == 0]);
    if (child == 0)
        borrow(channel[0], 249 + (bug && variant("borrower")));
    cudaIpcMemHandle_t handle;
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(cudaIpcGetMemHandle(&handle, values));
    EXPECT(write(channel[1], &handle, sizeof handle) == sizeof handle);
    EXPECT(child_succeeded(child));
    LAUNCH(poke, 1, 1, 0, values, 249 + (bug && variant("owner"))); // @launch:owner
    EXPECT(fetch(values + 249) == 1 || bug);
}
