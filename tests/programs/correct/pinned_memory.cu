// Pinned and registered memory work from both sides.
#include "kernels.h"

static void run(bool)
{
    int *pinned, *mapped, *device;
    unsigned flags;
    CHECK(cudaHostAlloc(&pinned, 400, cudaHostAllocMapped | cudaHostAllocPortable));
    CHECK(cudaHostGetFlags(&flags, pinned));
    EXPECT(flags & cudaHostAllocMapped);
    CHECK(cudaHostGetDevicePointer(&mapped, pinned, 0));
    LAUNCH(fill, 1, 100, 0, mapped, 100);
    CHECK(cudaMalloc(&device, 400));
    CHECK(cudaMemcpyAsync(device, pinned, 400, cudaMemcpyHostToDevice, 0));
    EXPECT(fetch(device + 99) == 99 && pinned[99] == 99);
    CHECK(cudaFreeHost(pinned));

    int *own = (int *)aligned_alloc(4096, 4096);
    CHECK(cudaHostRegister(own, 4096, cudaHostRegisterMapped));
    CHECK(cudaHostGetDevicePointer(&mapped, own, 0));
    LAUNCH(poke, 1, 1, 0, mapped, 1023);
    CHECK(cudaDeviceSynchronize());
    EXPECT(own[1023] == 1);
    CHECK(cudaHostUnregister(own));
    free(own);
}
