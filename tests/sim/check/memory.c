/* Rules of mappings and frees. */
#include "rules.h"

#define WRITABLE CU_MEM_ACCESS_FLAGS_PROT_READWRITE

RULE(memory_comes_in_granules)
{
    size_t granule;
    CUmemGenericAllocationHandle handle;
    OK(cuMemGetAllocationGranularity(&granule, &ON_DEVICE_0, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    EQUAL(granule, GRANULE);
    FAILS(cuMemCreate(&handle, 4096, &ON_DEVICE_0, 0), INVALID_VALUE);
    OK(cuMemCreate(&handle, GRANULE, &ON_DEVICE_0, 0));
    FAILS(cuMemMap(reserve(2 * GRANULE) + 4096, GRANULE, 0, handle, 0), INVALID_VALUE);
}

RULE(a_handle_is_mapped_whole)
{
    const size_t size = 2 * GRANULE;
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address = reserve(size);
    OK(cuMemCreate(&handle, size, &ON_DEVICE_0, 0));
    FAILS(cuMemMap(address, GRANULE, 0, handle, 0), NOT_SUPPORTED);
    FAILS(cuMemMap(address, GRANULE, GRANULE, handle, 0), NOT_SUPPORTED);
    OK(cuMemMap(address, size, 0, handle, 0));
    FAILS(cuMemMap(address, size, 0, handle, 0), INVALID_VALUE);
    FAILS(allow(address, GRANULE, WRITABLE), INVALID_VALUE);
    FAILS(cuMemUnmap(address, GRANULE), INVALID_VALUE);
    WORKS(cuMemUnmap(address, size));
    FAILS(allow(address, size, WRITABLE), INVALID_VALUE);
}

RULE(a_mapping_needs_its_reservation)
{
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address = reserve(GRANULE);
    OK(cuMemCreate(&handle, GRANULE, &ON_DEVICE_0, 0));
    OK(cuMemMap(address, GRANULE, 0, handle, 0));
    FAILS(cuMemAddressFree(address, GRANULE), INVALID_VALUE);
    WORKS(cuMemUnmap(address, GRANULE));
    WORKS(cuMemAddressFree(address, GRANULE));
    FAILS(cuMemMap(address, GRANULE, 0, handle, 0), INVALID_VALUE);
}

RULE(two_mappings_share_memory)
{
    CUmemGenericAllocationHandle handle;
    CUdeviceptr first = reserve(2 * GRANULE), second = first + GRANULE;
    OK(cuMemCreate(&handle, GRANULE, &ON_DEVICE_0, 0));
    OK(cuMemMap(first, GRANULE, 0, handle, 0));
    OK(cuMemMap(second, GRANULE, 0, handle, 0));
    OK(allow(first, 2 * GRANULE, WRITABLE));
    OK(cuMemsetD32(first, 5, 1));
    OK(launch_count(first, NULL));
    EQUAL(read_word(second), 6);
    WORKS(cuMemUnmap(first, 2 * GRANULE));
}

RULE(unmapping_can_span_a_gap)
{
    CUdeviceptr address = new_mapping(WRITABLE);
    WORKS(cuMemUnmap(address + GRANULE, GRANULE));
    WORKS(cuMemUnmap(address, 2 * GRANULE));
    FAILS(allow(address, GRANULE, WRITABLE), INVALID_VALUE);
}

RULE(a_new_mapping_allows_nothing)
{
    OK(launch_count(new_mapping(CU_MEM_ACCESS_FLAGS_PROT_NONE), NULL));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

RULE(a_read_only_mapping_allows_no_write)
{
    OK(launch_count(new_mapping(CU_MEM_ACCESS_FLAGS_PROT_READ), NULL));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

RULE(a_mapping_ends_at_its_last_byte)
{
    CUdeviceptr end = new_mapping(WRITABLE) + GRANULE;
    OK(launch_count(end - 4, NULL));
    WORKS(cuCtxSynchronize());
    FAILS(cuMemsetD8(end - 4, 0, 5), INVALID_VALUE);
    FAILS(cuMemcpyHtoD(end - 4, "12345", 5), INVALID_VALUE);
    OK(launch_count(end, NULL));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

RULE(unmapping_does_not_wait_for_kernels)
{
    CUdeviceptr address = new_mapping(WRITABLE);
    hold(NULL);
    OK(launch_count(address, NULL));
    OK(cuMemUnmap(address, GRANULE));
    open_gate();
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

RULE(mapping_does_not_wait_for_kernels)
{
    hold(NULL);
    OK(launch_count(new_mapping(WRITABLE), NULL));
    FAILS(cuStreamQuery(NULL), NOT_READY);
    open_gate();
    WORKS(cuCtxSynchronize());
}

RULE(a_free_waits_for_every_stream)
{
    CUdeviceptr buffer;
    OK(cuMemAlloc(&buffer, 4));
    hold(new_stream(CU_STREAM_NON_BLOCKING));
    open_gate_soon();
    OK(cuMemFree(buffer));
    EQUAL(board->gate, 1);
}

RULE(a_free_in_a_stream_comes_after_its_work)
{
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr buffer;
    OK(cuMemAllocAsync(&buffer, 4, stream));
    hold(stream);
    OK(launch_count(buffer, stream));
    OK(cuMemFreeAsync(buffer, stream));
    open_gate();
    WORKS(cuStreamSynchronize(stream));
}

RULE(only_the_start_of_a_live_buffer_can_be_freed)
{
    CUdeviceptr buffer;
    OK(cuMemAlloc(&buffer, 4096));
    FAILS(cuMemFree(buffer + 512), INVALID_VALUE);
    FAILS(cuMemFree(MARK(0)), INVALID_VALUE);
    WORKS(cuMemFree(buffer));
    FAILS(cuMemFree(buffer), INVALID_VALUE);
    WORKS(cuMemFree(0));
}

RULE(a_mapping_is_not_an_allocation)
{
    CUdeviceptr mapped = new_mapping(WRITABLE), buffer, start = 0;
    CUmemGenericAllocationHandle handle;
    CUipcMemHandle shared;
    CUcontext owner = context;
    size_t size = 0;
    int on = 1, file;
    FAILS(cuIpcGetMemHandle(&shared, mapped), INVALID_VALUE);
    FAILS(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, mapped), NOT_SUPPORTED);
    WORKS(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, mapped));
    EQUAL(owner == NULL, true);
    WORKS(cuMemGetAddressRange(&start, &size, mapped + 100));
    EQUAL(start, mapped);
    EQUAL(size, GRANULE);
    OK(cuMemRetainAllocationHandle(&handle, (void *)mapped));
    FAILS(cuMemExportToShareableHandle(&file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
          INVALID_VALUE);

    OK(cuMemAlloc(&buffer, 1000));
    FAILS(cuMemRetainAllocationHandle(&handle, (void *)buffer), INVALID_VALUE);
    WORKS(cuMemGetAddressRange(&start, &size, buffer + 100));
    EQUAL(start, buffer);
    EQUAL(size, 1000);
    FAILS(cuMemsetD8(buffer, 0, 1001), INVALID_VALUE);
}

RULE(mappings_and_pool_memory_outlive_a_reset)
{
    CUdeviceptr mapped = new_mapping(WRITABLE), buffer, pooled;
    unsigned type;
    OK(cuMemAlloc(&buffer, 4));
    OK(cuMemAllocAsync(&pooled, 4, NULL));
    OK(cuMemsetD32(mapped, 7, 1));
    OK(cuMemsetD32(pooled, 8, 1));
    OK(cuCtxSynchronize());
    OK(cuDevicePrimaryCtxReset(0));
    FAILS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, buffer), INVALID_VALUE);
    FAILS(cuMemAlloc(&buffer, 4), CONTEXT_IS_DESTROYED);
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    scene_enter(context);
    OK(launch_count(mapped, NULL));
    EQUAL(read_word(mapped), 8);
    EQUAL(read_word(pooled), 8);
}
