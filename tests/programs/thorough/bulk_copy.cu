// A bulk copy between shared and global memory is one 16-byte block too long.
// expect: kind=out-of-bounds size=1008 offset=1008 thread=0,0,0 on=gpu modes=thorough
// variant load: access=read kernel=load_tile
// variant store: access=write kernel=store_tile
#include "program.h"

#include <cuda/ptx>

namespace ptx = cuda::ptx;

__global__ void load_tile(int4 *values, uint32_t bytes)
{
#if __CUDA_ARCH__ >= 900
    __shared__ int4 tile[64];
    __shared__ uint64_t barrier;
    ptx::mbarrier_init(&barrier, 1);
    ptx::fence_proxy_async();
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barrier,
                                   bytes);
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, values, bytes, &barrier);
    while (!ptx::mbarrier_try_wait_parity(&barrier, 0))
        continue;
    values[0] = tile[1];
#endif
}

__global__ void store_tile(int4 *values, uint32_t bytes)
{
#if __CUDA_ARCH__ >= 900
    __shared__ int4 tile[64];
    for (int4 &element : tile)
        element = make_int4(1, 2, 3, 4);
    ptx::fence_proxy_async();
    ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, values, tile, bytes);
    ptx::cp_async_bulk_commit_group();
    ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
#endif
}

static void run(bool bug)
{
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, load_tile));
    if (attributes.ptxVersion < 90) {
        puts("bulk copies need sm_90");
        exit(77);
    }
    int4 *values;
    uint32_t bytes = (bug ? 64 : 63) * sizeof(int4);
    CHECK(cudaMalloc(&values, 63 * sizeof(int4))); // @alloc
    if (variant("load"))
        LAUNCH(load_tile, 1, 1, 0, values, bytes); // @launch:load
    else
        LAUNCH(store_tile, 1, 1, 0, values, bytes); // @launch:store
    CHECK(cudaDeviceSynchronize());
}
