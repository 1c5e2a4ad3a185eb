/* Questions about an address, and legacy IPC. A mapping answers as on the real driver: for the
 * whole mapping or not at all. */
#include "sim.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define STORE(type, value) DO(*(type *)out = (value))

static bool is_rdma_capable(const struct region *region)
{
    if (region->kind == MAPPING)
        return mapping_properties(region)->allocFlags.gpuDirectRDMACapable;
    return region->kind == DEVICE;
}

static CUresult answer(void *out, CUpointer_attribute attribute, const struct region *region,
                       CUdeviceptr address)
{
    bool known = region->size, host = region_is_host(region);
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return STORE(CUcontext, region->context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return STORE(unsigned, host ? CU_MEMORYTYPE_HOST : known *CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return STORE(CUdeviceptr, known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return STORE(CUdeviceptr, host || region->kind == MANAGED ? address : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        return STORE(bool, region->sync_memops);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        return STORE(uint64_t, region->id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return STORE(bool, region->kind == MANAGED);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return STORE(int, region->device);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        return STORE(bool, known && region->kind == DEVICE);
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        return STORE(bool, known &&is_rdma_capable(region));
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return STORE(CUdeviceptr, region->start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return STORE(size_t, region->size);
    case CU_POINTER_ATTRIBUTE_MAPPED:
        return STORE(bool, known);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        return STORE(CUmemoryPool, region->pool);
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}

/* Unlike the call for one attribute, this gives empty answers for an unknown address. */
static CUresult answer_all(unsigned count, const CUpointer_attribute *attributes, void **out,
                           CUdeviceptr address)
{
    static const struct region nothing = {.device = CU_DEVICE_INVALID};
    CUresult error = CUDA_SUCCESS;
    for (unsigned i = 0; i < count && !error; i++)
        error = answer(out[i], attributes[i], region_find(address) ?: &nothing, address);
    return error;
}

static CUresult set_sync_memops(struct region *region, const unsigned *value)
{
    return REQUIRE(region, INVALID_VALUE)
               ?: REQUIRE(region->kind != MAPPING, NOT_SUPPORTED)
               ?: DO(region->sync_memops = *value);
}

static CUresult get_range(CUdeviceptr *start, size_t *size, const struct region *region)
{
    if (!region)
        return CUDA_ERROR_NOT_FOUND;
    if (start)
        *start = region->start;
    if (size)
        *size = region->size;
    return CUDA_SUCCESS;
}

struct shared_buffer {
    pid_t owner;
    int file;
    size_t size;
};

/* Moves the buffer into a file, which another process then opens through /proc. */
static CUresult share(CUipcMemHandle *handle, struct region *region, enum region_kind kind)
{
    if (!region || region->kind != kind)
        return CUDA_ERROR_INVALID_VALUE;
    if (!region->shared_file) {
        void *start = (void *)region->start;
        int file = region->shared_file = memfd_create("simulated-ipc", MFD_CLOEXEC);
        if (write(file, start, region->extent) != (ssize_t)region->extent ||
            mmap(start, region->extent, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) !=
                start)
            return CUDA_ERROR_OUT_OF_MEMORY;
    }
    struct shared_buffer shared = {getpid(), region->shared_file, region->size};
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &shared, sizeof shared);
    return CUDA_SUCCESS;
}

static CUresult borrow(CUdeviceptr *address, const CUipcMemHandle *handle)
{
    struct shared_buffer shared;
    char path[64];
    memcpy(&shared, handle, sizeof shared);
    if (shared.owner == getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", shared.owner, shared.file);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return CUDA_ERROR_INVALID_HANDLE;
    CUresult error = memory_allocate(address, shared.size, IMPORTED, context_current()->device);
    if (!error && mmap((void *)*address, shared.size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
        error = CUDA_ERROR_MAP_FAILED;
    close(file);
    return error;
}

API(cuPointerGetAttribute, (void *out, CUpointer_attribute attribute, CUdeviceptr address),
    REQUIRE(region_find(address), INVALID_VALUE) ?: answer_all(1, &attribute, &out, address))
API(cuPointerGetAttributes,
    (unsigned count, CUpointer_attribute *attributes, void **out, CUdeviceptr address),
    answer_all(count, attributes, out, address))
API(cuPointerSetAttribute, (const void *value, CUpointer_attribute attribute, CUdeviceptr address),
    REQUIRE(attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, INVALID_VALUE)
        ?: set_sync_memops(region_find(address), value))
API(cuMemGetAddressRange_v2, (CUdeviceptr * start, size_t *size, CUdeviceptr address),
    context_check() ?: get_range(start, size, region_find(address)))
API(cuIpcGetMemHandle, (CUipcMemHandle * handle, CUdeviceptr address),
    context_check() ?: share(handle, region_find(address), DEVICE))
API(cuIpcOpenMemHandle_v2, (CUdeviceptr * address, CUipcMemHandle handle, IGNORE unsigned flags),
    context_check() ?: borrow(address, &handle))
API(cuMemPoolExportPointer, (CUmemPoolPtrExportData * data, CUdeviceptr address),
    share((CUipcMemHandle *)data, region_find(address), POOLED))
API(cuMemPoolImportPointer,
    (CUdeviceptr * address, IGNORE CUmemoryPool pool, CUmemPoolPtrExportData *data),
    context_check() ?: borrow(address, (CUipcMemHandle *)data))
