// A tensor copy of a small buffer. On Blackwell its descriptor says how far it may reach.
// expect: on=sim
// variant blackwell: env=SIMCUDA_MAJOR=10
// variant blackwell_13.5: env=SIMCUDA_MAJOR=12,SIMCUDA_VERSION=13050
// variant hopper:
#include "program.h"

#include <dlfcn.h>

constexpr uint64_t WIDE_WINDOW = 1 << 21;

__global__ void copy_tile(char *result, const char *base, bool wide)
{
    *result = ((const volatile char *)base)[wide ? 128 * 1024 - 1 : 0];
}

static void run(bool)
{
    char *tensor, *result;
    CHECK(cudaMalloc(&tensor, 1024));
    CHECK(cudaMalloc(&result, 1));
    CUtensorMap map;
    const cuuint64_t sizes[] = {1024};
    const cuuint32_t box[] = {64}, steps[] = {1};
    CHECK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 1, tensor, sizes, nullptr,
                                 box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                 CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                 CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    bool bit = map.opaque[1] & WIDE_WINDOW;
    EXPECT(bit || !variant("hopper"));
    /* Without gpuguard the driver's page has room for the reach, but the simulated one has not. */
    bool reaches = bit && !variant("hopper") && dlsym(RTLD_DEFAULT, "gpuguard_v1_check");
    LAUNCH(copy_tile, 1, 1, 0, result, tensor, reaches);
    CHECK(cudaDeviceSynchronize());
}
