// Guarded memory answers range and attribute queries as the driver's own does.
#include "program.h"

template <typename T> static T attribute(CUpointer_attribute which, CUdeviceptr address)
{
    T value = {};
    CHECK(cuPointerGetAttribute(&value, which, address));
    return value;
}

static void run(bool)
{
    CUdeviceptr buffer, other, base;
    CUcontext context;
    size_t size;
    CHECK(cudaSetDevice(0));
    CHECK(cuCtxGetCurrent(&context));
    CHECK(cuMemAlloc(&buffer, 1000));
    CHECK(cuMemAlloc(&other, 1000));
    CUdeviceptr inside = buffer + 10;
    EXPECT(buffer % 256 == 0);
    CHECK(cuMemGetAddressRange(&base, &size, inside));
    EXPECT(base == buffer && size == 1000);
    EXPECT(attribute<CUdeviceptr>(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, inside) == buffer);
    EXPECT(attribute<size_t>(CU_POINTER_ATTRIBUTE_RANGE_SIZE, inside) == 1000);
    EXPECT(attribute<CUcontext>(CU_POINTER_ATTRIBUTE_CONTEXT, inside) == context);
    EXPECT(attribute<unsigned>(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, inside) == CU_MEMORYTYPE_DEVICE);
    EXPECT(attribute<int>(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, inside));
    uint64_t id = attribute<uint64_t>(CU_POINTER_ATTRIBUTE_BUFFER_ID, buffer);
    EXPECT(attribute<uint64_t>(CU_POINTER_ATTRIBUTE_BUFFER_ID, inside) == id);
    EXPECT(attribute<uint64_t>(CU_POINTER_ATTRIBUTE_BUFFER_ID, other) != id);

    CUpointer_attribute several[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                     CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *answers[] = {&base, &size};
    CHECK(cuPointerGetAttributes(2, several, answers, other + 999));
    EXPECT(base == other && size == 1000);

    unsigned on = 1;
    CHECK(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, buffer));
    EXPECT(attribute<int>(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, buffer));

    // NCCL takes a success to mean that it may export the handle.
    CUmemGenericAllocationHandle handle;
    EXPECT(cuMemRetainAllocationHandle(&handle, (void *)buffer) != CUDA_SUCCESS);

    CHECK(cuMemFree(buffer));
    EXPECT(cuMemGetAddressRange(&base, &size, buffer) != CUDA_SUCCESS);
}
