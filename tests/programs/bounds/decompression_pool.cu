// RMM's asynchronous resource marks its pool for hardware decompression on every device. Where
// there is no such hardware, its buffers are guarded like any others.
// variant absent: kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 argument=0
// variant present: on=sim env=SIMCUDA_MAJOR=10 guarded=0.. unguarded=1 note=decompression
#include "kernels.h"

static void run(bool bug)
{
    int algorithms;
    CHECK(cudaSetDevice(0));
    CHECK(cuDeviceGetAttribute(&algorithms, CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK, 0));
    if (algorithms && variant("absent")) {
        puts("this GPU has a decompression engine");
        exit(77);
    }

    CUmemPoolProps properties = {};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.usage = CU_MEM_POOL_CREATE_USAGE_HW_DECOMPRESS;
    CUmemoryPool pool;
    int *values;
    CHECK(cuMemPoolCreate(&pool, &properties));
    CHECK(cudaMallocFromPoolAsync((void **)&values, 1000, pool, nullptr)); // @alloc
    LAUNCH(poke, 1, 1, 0, values, 250 - !bug);                             // @launch
    EXPECT(fetch(values + 249) == 1 || bug);
}
