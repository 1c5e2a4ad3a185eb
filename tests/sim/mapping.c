/* Virtual memory management. Physical memory is a memfd. As on the real driver, a handle is mapped
 * whole, access is set on whole mappings, and unmapping does not wait for running work. */
#include "sim.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct physical {
    int file;
    size_t size;
    CUmemAllocationProp properties;
    int references; /* handles and mappings */
    bool imported;
    struct physical *prev, *next;
};

struct reservation {
    uintptr_t start;
    size_t size;
    struct reservation *next;
};

static struct physical *physicals;
static struct reservation *reservations;

static CUresult check_supported(void)
{
    return REQUIRE(settings.vmm, NOT_SUPPORTED);
}

static CUresult check_size(size_t size)
{
    return check_supported() ?: REQUIRE(size && size % GRANULE == 0, INVALID_VALUE);
}

static void *map_nothing(uintptr_t start, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (start ? MAP_FIXED : 0);
    return mmap((void *)start, size, PROT_NONE, flags, -1, 0);
}

static struct reservation *reservation_of(uintptr_t address)
{
    struct reservation *found = reservations;
    while (found && address - found->start >= found->size)
        found = found->next;
    return found;
}

bool mapping_is_reserved(uintptr_t address)
{
    return reservation_of(address);
}

const CUmemAllocationProp *mapping_properties(const struct region *region)
{
    return &region->physical->properties;
}

static CUresult reserve(CUdeviceptr *address, size_t size, size_t alignment)
{
    alignment = alignment > GRANULE ? alignment : GRANULE;
    char *space =
        size > settings.largest_reservation ? MAP_FAILED : map_nothing(0, size + alignment);
    if (space == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct reservation *reservation = sim_new(sizeof *reservation);
    reservation->start = round_up((uintptr_t)space, alignment);
    reservation->size = size;
    LL_PREPEND(reservations, reservation);
    return ANSWER(address, reservation->start);
}

static CUresult unreserve(CUdeviceptr address, size_t size)
{
    struct reservation *reservation = reservation_of(address);
    if (!reservation || reservation->start != address || reservation->size != size ||
        region_find_any(address, size))
        return CUDA_ERROR_INVALID_VALUE;
    munmap((void *)address, size);
    LL_DELETE(reservations, reservation);
    free(reservation);
    return CUDA_SUCCESS;
}

static CUmemGenericAllocationHandle adopt(struct physical model)
{
    struct physical *physical = sim_new(sizeof *physical);
    *physical = model;
    physical->references = 1;
    DL_APPEND(physicals, physical);
    return (uintptr_t)physical;
}

/* The file is longer than the memory by the device's number, which is how an importer learns it. */
static CUresult create(CUmemGenericAllocationHandle *handle, size_t size,
                       const CUmemAllocationProp *properties)
{
    CUdevice device = properties->location.id;
    CUresult error = REQUIRE(properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                                 properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
                             INVALID_VALUE)
                         ?: device_check(device) ?: memory_charge(device, size);
    if (error)
        return error;
    int file = memfd_create("simulated-memory", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)size + device) != 0) {
        close(file);
        memory_refund(device, size);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *handle = adopt((struct physical){.file = file, .size = size, .properties = *properties});
    return CUDA_SUCCESS;
}

static CUresult import(CUmemGenericAllocationHandle *handle, int file)
{
    struct stat status;
    if (fstat(file, &status) != 0 || status.st_size < GRANULE)
        return CUDA_ERROR_INVALID_VALUE;
    struct physical physical = {.file = fcntl(file, F_DUPFD_CLOEXEC, 0), .imported = true};
    physical.size = status.st_size / GRANULE * GRANULE;
    physical.properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    physical.properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    physical.properties.location.id = (int)(status.st_size % GRANULE);
    return ANSWER(handle, adopt(physical));
}

static CUresult export(int *file, const struct physical *physical, CUmemAllocationHandleType type)
{
    return REQUIRE(type & physical->properties.requestedHandleTypes, INVALID_VALUE)
               ?: ANSWER(file, fcntl(physical->file, F_DUPFD_CLOEXEC, 0));
}

static void release(struct physical *physical)
{
    if (--physical->references > 0)
        return;
    if (!physical->imported)
        memory_refund(physical->properties.location.id, physical->size);
    close(physical->file);
    DL_DELETE(physicals, physical);
    free(physical);
}

static CUresult map(CUdeviceptr address, size_t size, size_t offset, struct physical *physical)
{
    const struct reservation *reservation = reservation_of(address);
    if (offset != 0 || size != physical->size)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (address % GRANULE || !reservation || reservation != reservation_of(address + size - 1))
        return CUDA_ERROR_INVALID_VALUE;
    struct region *region = region_add(address, size, size, MAPPING);
    if (!region)
        return CUDA_ERROR_INVALID_VALUE;
    region->physical = physical;
    region->device = physical->properties.location.id;
    physical->references++;
    if (mmap((void *)address, size, PROT_NONE, MAP_SHARED | MAP_FIXED, physical->file, 0) ==
        MAP_FAILED)
        abort();
    return CUDA_SUCCESS;
}

static CUresult check_whole_mappings(CUdeviceptr address, size_t size)
{
    CUdeviceptr at = address;
    while (at < address + size) {
        const struct region *region = region_find(at);
        if (!region || region->kind != MAPPING || region->start != at)
            return CUDA_ERROR_INVALID_VALUE;
        at += region->size;
    }
    return REQUIRE(size && at == address + size, INVALID_VALUE);
}

/* The range may hold gaps, or nothing at all, but no part of a mapping. */
static CUresult unmap(CUdeviceptr address, size_t size)
{
    CUdeviceptr end = address + size;
    const struct reservation *reservation = reservation_of(address);
    const struct region *first = region_find(address), *last = region_find(end - 1);
    if (!size || (address | size) % GRANULE || !reservation ||
        reservation != reservation_of(end - 1) || (first && first->start != address) ||
        (last && last->start + last->size != end))
        return CUDA_ERROR_INVALID_VALUE;
    map_nothing(address, size);
    for (struct region *region; (region = region_find_any(address, size));) {
        release(region->physical);
        region_remove(region);
    }
    return CUDA_SUCCESS;
}

static CUresult grant(struct region *region, const CUmemAccessDesc *access)
{
    if (access->location.type != CU_MEM_LOCATION_TYPE_DEVICE || device_check(access->location.id))
        return CUDA_ERROR_INVALID_VALUE;
    if (!settings.peers && access->location.id != region->physical->properties.location.id)
        return CUDA_ERROR_INVALID_DEVICE;
    unsigned bit = 1U << access->location.id;
    region->readers &= ~bit;
    region->writers &= ~bit;
    if (access->flags & CU_MEM_ACCESS_FLAGS_PROT_READ)
        region->readers |= bit;
    if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        region->writers |= bit;
    mprotect((void *)region->start, region->size, region->readers ? PROT_READ | PROT_WRITE : 0);
    return CUDA_SUCCESS;
}

static CUresult set_access(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                           size_t count)
{
    CUresult error = check_whole_mappings(address, size);
    for (CUdeviceptr at = address; !error && at < address + size; at += region_find(at)->size) {
        for (size_t i = 0; !error && i < count; i++)
            error = grant(region_find(at), &access[i]);
    }
    return error;
}

static CUresult retain(CUmemGenericAllocationHandle *handle, const struct region *region)
{
    if (!region || region->kind != MAPPING)
        return CUDA_ERROR_INVALID_VALUE;
    region->physical->references++;
    return ANSWER(handle, (uintptr_t)region->physical);
}

#define PHYSICAL(handle) ((struct physical *)(handle))

API(cuMemGetAllocationGranularity,
    (size_t * size, IGNORE const CUmemAllocationProp *properties,
     IGNORE CUmemAllocationGranularity_flags which),
    check_supported() ?: ANSWER(size, GRANULE))
API(cuMemAddressReserve,
    (CUdeviceptr * address, size_t size, size_t alignment, IGNORE CUdeviceptr hint,
     IGNORE unsigned long long flags),
    check_size(size) ?: reserve(address, size, alignment))
API(cuMemAddressFree, (CUdeviceptr address, size_t size), unreserve(address, size))
API(cuMemCreate,
    (CUmemGenericAllocationHandle * handle, size_t size, const CUmemAllocationProp *properties,
     IGNORE unsigned long long flags),
    check_size(size) ?: create(handle, size, properties))
API(cuMemRelease, (CUmemGenericAllocationHandle handle),
    REQUIRE(handle, INVALID_VALUE) ?: DO(release(PHYSICAL(handle))))
API(cuMemMap,
    (CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
     IGNORE unsigned long long flags),
    REQUIRE(handle, INVALID_VALUE) ?: map(address, size, offset, PHYSICAL(handle)))
API(cuMemUnmap, (CUdeviceptr address, size_t size), unmap(address, size))
API(cuMemSetAccess, (CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count),
    set_access(address, size, access, count))
API(cuMemRetainAllocationHandle, (CUmemGenericAllocationHandle * handle, void *address),
    retain(handle, region_find((uintptr_t)address)))
API(cuMemGetAllocationPropertiesFromHandle,
    (CUmemAllocationProp * properties, CUmemGenericAllocationHandle handle),
    REQUIRE(handle, INVALID_VALUE) ?: ANSWER(properties, PHYSICAL(handle)->properties))
API(cuMemExportToShareableHandle,
    (void *file, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
     IGNORE unsigned long long flags),
    REQUIRE(handle, INVALID_VALUE) ?: export(file, PHYSICAL(handle), type))
API(cuMemImportFromShareableHandle,
    (CUmemGenericAllocationHandle *handle, void *file, CUmemAllocationHandleType type),
    check_supported() ?: REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, NOT_SUPPORTED)
                      ?: import(handle, (int)(intptr_t)file))
