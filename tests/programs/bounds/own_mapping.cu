// The program's own mapping is not guarded, but a fault beside it names it.
// expect: kind=out-of-bounds access=write kernel=poke size=2097152 offset=2097152 argument=0
// expect: error=700 guarded=0 unguarded=1 note="mapped device memory itself"
#include "kernels.h"

static void run(bool bug)
{
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    int count = 2 * MiB / sizeof(int);
    CHECK(cudaSetDevice(0));
    CHECK(cuMemAddressReserve(&address, 4 * MiB, 0, 0, 0));
    CHECK(cuMemCreate(&handle, 2 * MiB, &properties, 0));
    CHECK(cuMemMap(address, 2 * MiB, 0, handle, 0)); // @alloc
    CHECK(cuMemSetAccess(address, 2 * MiB, &access, 1));
    LAUNCH(poke, 1, 1, 0, (int *)address, bug ? count : count - 1); // @launch
    EXPECT(fetch((int *)address + count - 1) == 1);
    CHECK(cuMemUnmap(address, 2 * MiB));
    CHECK(cuMemRelease(handle));
    CHECK(cuMemAddressFree(address, 4 * MiB));
}
