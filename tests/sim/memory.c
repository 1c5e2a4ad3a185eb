/* The table of everything that a device can address, and the plain allocation calls. */
#include "sim.h"

#include <search.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 512 };

static void *tree;
static struct region *regions;
static size_t used[MAX_DEVICES];

/* Overlapping regions compare as equal. */
static int compare(const void *left, const void *right)
{
    const struct region *a = left, *b = right;
    if (a->start < b->start)
        return b->start - a->start < a->extent ? 0 : -1;
    return a->start - b->start < b->extent ? 0 : 1;
}

struct region *region_find_any(uintptr_t start, size_t size)
{
    struct region **found = tfind(&(struct region){.start = start, .extent = size}, &tree, compare);
    return found ? *found : NULL;
}

struct region *region_find(uintptr_t address)
{
    return region_find_any(address, 1);
}

/* Returns NULL if it would overlap another. */
struct region *region_add(uintptr_t start, size_t size, size_t extent, enum region_kind kind)
{
    struct region *region = sim_new(sizeof *region);
    *region = (struct region){.start = start, .size = size, .extent = extent, .kind = kind};
    if (*(struct region **)tsearch(region, &tree, compare) != region) {
        free(region);
        return NULL;
    }
    region->id = sim_next_id();
    if (kind != MAPPING && kind != POOLED) {
        region->context = context_current();
        region->device = region->context->device;
    }
    DL_APPEND(regions, region);
    return region;
}

void region_remove(struct region *region)
{
    tdelete(region, &tree, compare);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the list holds `region`
    DL_DELETE(regions, region);
    free(region);
}

bool region_is_host(const struct region *region)
{
    return region->kind == PINNED || region->kind == REGISTERED;
}

bool region_allows(const struct region *region, CUcontext context, bool write)
{
    if (region->kind == MAPPING)
        return (write ? region->writers : region->readers) >> context->device & 1;
    if (region->kind == POOLED)
        return pool_allows(region->pool, context->device);
    return region_is_host(region) || region->kind == MANAGED || region->device == context->device ||
           context->peers >> region->device & 1;
}

CUresult memory_charge(CUdevice device, size_t size)
{
    return REQUIRE(size <= settings.memory - used[device], OUT_OF_MEMORY)
               ?: DO(used[device] += round_up(size, ALIGNMENT));
}

void memory_refund(CUdevice device, size_t size)
{
    used[device] -= round_up(size, ALIGNMENT);
}

static bool is_charged(enum region_kind kind)
{
    return kind == DEVICE || kind == POOLED;
}

/* A spare page follows each allocation, so that no other begins where it ends. */
CUresult memory_allocate(CUdeviceptr *address, size_t size, enum region_kind kind, CUdevice device)
{
    CUresult error = REQUIRE(address && size, INVALID_VALUE)
                         ?: is_charged(kind) ? memory_charge(device, size)
                                             : REQUIRE(size <= settings.memory, OUT_OF_MEMORY);
    if (error)
        return error;
    size_t extent = round_up(size, PAGE);
    char *start = mmap(NULL, extent + PAGE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        abort();
    if (kind == MANAGED)
        mprotect(start + extent, PAGE, PROT_NONE);
    region_add((uintptr_t)start, size, extent, kind)->device = device;
    *address = (uintptr_t)start;
    return CUDA_SUCCESS;
}

void memory_release(struct region *region)
{
    if (is_charged(region->kind))
        memory_refund(region->device, region->size);
    if (region->kind == POOLED)
        pool_refund(region->pool, region->size);
    if (region->shared_file)
        close(region->shared_file);
    if (region->kind != REGISTERED)
        munmap((void *)region->start, region->extent + PAGE);
    region_remove(region);
}

void memory_release_context(CUcontext context)
{
    struct region *region, *following;
    DL_FOREACH_SAFE (regions, region, following) {
        if (region->context == context)
            memory_release(region);
    }
}

static CUresult check_unsafe_call(void)
{
    return context_check() ?: capture_refuse_unsafe_call();
}

static CUresult allocate(CUdeviceptr *address, size_t size, enum region_kind kind, unsigned flags)
{
    return check_unsafe_call()
               ?: memory_allocate(address, size, kind, context_current()->device)
               ?: DO(region_find(*address)->flags = flags);
}

static CUresult allocate_pitched(CUdeviceptr *address, size_t *pitch, size_t width, size_t height)
{
    size_t size;
    *pitch = round_up(width, ALIGNMENT);
    return REQUIRE(!__builtin_mul_overflow(*pitch, height, &size), OUT_OF_MEMORY)
               ?: allocate(address, size, DEVICE, 0);
}

/* `kinds` has a bit for each kind that the call may free. All but a pool's memory waits first. */
static CUresult release(uintptr_t address, unsigned kinds, CUresult refusal)
{
    CUresult error = check_unsafe_call();
    const struct region *before = region_find(address);
    if (!error && before && before->context)
        error = streams_drain(before->context);
    if (error || !address)
        return error;
    struct region *region = region_find(address);
    if (!region || region->start != address || !(kinds >> region->kind & 1))
        return refusal;
    memory_release(region);
    return CUDA_SUCCESS;
}

static CUresult register_host(void *address, size_t size, unsigned flags)
{
    struct region *region = region_add((uintptr_t)address, size, size, REGISTERED);
    return REQUIRE(region, HOST_MEMORY_ALREADY_REGISTERED) ?: DO(region->flags = flags);
}

static CUresult check_host(const void *address)
{
    const struct region *region = region_find((uintptr_t)address);
    return context_check() ?: REQUIRE(region && region_is_host(region), INVALID_VALUE);
}

API(cuMemGetInfo_v2, (size_t *available, size_t *total),
    context_check() ?: ANSWER(available, settings.memory - used[context_current()->device])
                    ?: ANSWER(total, settings.memory))
API(cuMemAlloc_v2, (CUdeviceptr * address, size_t size), allocate(address, size, DEVICE, 0))
API(cuMemAllocPitch_v2,
    (CUdeviceptr * address, size_t *pitch, size_t width, size_t height, unsigned element),
    REQUIRE(pitch && (element == 4 || element == 8 || element == 16), INVALID_VALUE)
        ?: allocate_pitched(address, pitch, width, height))
API(cuMemAllocManaged, (CUdeviceptr * address, size_t size, unsigned flags),
    allocate(address, size, MANAGED, flags))
API(cuMemAllocHost_v2, (void **address, size_t size),
    allocate((CUdeviceptr *)address, size, PINNED, CU_MEMHOSTALLOC_DEVICEMAP))
API(cuMemHostAlloc, (void **address, size_t size, unsigned flags),
    allocate((CUdeviceptr *)address, size, PINNED, flags | CU_MEMHOSTALLOC_DEVICEMAP))
API(cuMemFree_v2, (CUdeviceptr address),
    release(address, 1 << DEVICE | 1 << POOLED | 1 << MANAGED, CUDA_ERROR_INVALID_VALUE))
API(cuMemFreeHost, (void *address),
    release((uintptr_t)address, 1 << PINNED, CUDA_ERROR_INVALID_VALUE))
API(cuMemHostRegister_v2, (void *address, size_t size, unsigned flags),
    check_unsafe_call() ?: REQUIRE(address && size, INVALID_VALUE)
                        ?: register_host(address, size, flags))
API(cuMemHostUnregister, (void *address),
    release((uintptr_t)address, 1 << REGISTERED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED))
API(cuMemHostGetDevicePointer_v2, (CUdeviceptr * device, void *host, IGNORE unsigned flags),
    check_host(host) ?: ANSWER(device, (uintptr_t)host))
API(cuMemHostGetFlags, (unsigned *flags, void *host),
    check_host(host) ?: ANSWER(flags, region_find((uintptr_t)host)->flags))
API(cuIpcCloseMemHandle, (CUdeviceptr address),
    release(address, 1 << IMPORTED, CUDA_ERROR_INVALID_VALUE))
