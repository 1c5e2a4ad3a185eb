// Plain copies reach another device's buffer with no peer access, and are checked all the same.
// expect: kind=out-of-bounds access=write size=4000 offset=4000 error=1 on=sim
// variant device_to_device:
// variant default_kind:
// variant from_host:
// variant async:
// variant rows:
// variant box:
// variant packed: options=--max-overhead=0 guarded=0
// variant no_peers: env=SIMCUDA_PEERS=0
// variant third_device: env=SIMCUDA_DEVICES=3,SIMCUDA_PEERS=0
// variant peer_access:
// variant batch:
#include "kernels.h"

static cudaError_t copy(int *target, int *source, size_t size)
{
    static int numbers[1001];
    numbers[999] = 999;
    cudaMemcpy3DParms box = {};
    box.srcPtr = {source, size / 2, size / 2, 1};
    box.dstPtr = {target, size / 2, size / 2, 1};
    box.extent = {size / 2, 1, 2};
    box.kind = cudaMemcpyDeviceToDevice;
    cudaMemcpyAttributes attributes = {};
    size_t first = 0;
    if (variant("from_host"))
        return cudaMemcpy(target, numbers, size, cudaMemcpyHostToDevice);
    if (variant("async"))
        return cudaMemcpyAsync(target, source, size, box.kind, new_stream());
    if (variant("rows"))
        return cudaMemcpy2D(target, size / 4, source, size / 4, size / 4, 4, box.kind);
    if (variant("box"))
        return cudaMemcpy3D(&box);
    if (variant("batch"))
        return cudaMemcpyBatchAsync((void **)&target, (void **)&source, &size, 1, &attributes,
                                    &first, 1, new_stream());
    return cudaMemcpy(target, source, size, variant("default_kind") ? cudaMemcpyDefault : box.kind);
}

static void run(bool bug)
{
    int *source, *target;
    CHECK(cudaSetDevice(1));
    CHECK(cudaMalloc(&target, 4000)); // @alloc
    CHECK(cudaSetDevice(0));
    CHECK(cudaMalloc(&source, 8000));
    LAUNCH(fill, 1, 1000, 0, source, 1000);
    CHECK(cudaDeviceSynchronize());
    if (variant("peer_access"))
        CHECK(cudaDeviceEnablePeerAccess(1, 0));
    if (variant("third_device"))
        CHECK(cudaSetDevice(2));
    CHECK(copy(target, source, bug ? 4004 : 4000));
    EXPECT(fetch(target + 999) == 999);
}
