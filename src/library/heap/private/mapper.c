/* The heap's calls to the driver: creating, mapping, unmapping and releasing device memory. */
#include "heap/private/mapper.h"

#include "base/fatal.h"
#include "heap/private/arena.h"
#include "heap/private/loose_ends.h"
#include "model/busy.h"

#include <utlist.h>

static struct lock lock = {.rank = LOCK_MAPPER};
static struct slot *to_unmap, *unmapping;
static bool has_peers;

struct lock *mapper_lock(void)
{
    return lock_take(&lock);
}

struct lock *mapper_lock_within(uint64_t nanoseconds)
{
    return lock_take_within(&lock, nanoseconds) ? &lock : NULL;
}

bool mapper_create_memory(const struct device *device, uint64_t bytes,
                          CUmemGenericAllocationHandle *memory)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes =
            device->can_export ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : CU_MEM_HANDLE_TYPE_NONE,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->ordinal},
        .allocFlags.gpuDirectRDMACapable = device->can_rdma,
    };
    return DRIVER(cuMemCreate(memory, bytes, &properties, 0)) == CUDA_SUCCESS;
}

static CUresult set_access(uint64_t base, uint64_t bytes, uint64_t devices, CUmemAccess_flags flags)
{
    CUmemAccessDesc grants[DEVICE_LIMIT];
    size_t count = 0;
    for (; devices; devices &= devices - 1) {
        CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE,
                                  .id = __builtin_ctzll(devices)};
        grants[count++] = (CUmemAccessDesc){location, flags};
    }
    return count ? DRIVER(cuMemSetAccess(base, bytes, grants, count)) : CUDA_SUCCESS;
}

static bool map_at(uint64_t base, uint64_t bytes, CUmemGenericAllocationHandle memory,
                   const struct device *device, uint64_t peers)
{
    has_peers |= peers != 0;
    if (DRIVER(cuMemMap(base, bytes, 0, memory, 0)) != CUDA_SUCCESS)
        return false;
    uint64_t devices = peers | UINT64_C(1) << device->ordinal;
    if (set_access(base, bytes, devices, CU_MEM_ACCESS_FLAGS_PROT_READWRITE) == CUDA_SUCCESS)
        return true;
    DRIVER(cuMemUnmap(base, bytes));
    return false;
}

CUdeviceptr mapper_map_privately(CUmemGenericAllocationHandle memory, uint64_t bytes,
                                 const struct device *device)
{
    CUdeviceptr address;
    if (DRIVER(cuMemAddressReserve(&address, bytes, GPU_PAGE, 0, 0)) != CUDA_SUCCESS)
        return 0;
    if (map_at(address, bytes, memory, device, 0))
        return address;
    DRIVER(cuMemAddressFree(address, bytes));
    return 0;
}

void mapper_release(CUmemGenericAllocationHandle memory, CUdeviceptr address, uint64_t bytes)
{
    DRIVER(cuMemUnmap(address, bytes));
    DRIVER(cuMemAddressFree(address, bytes));
    DRIVER(cuMemRelease(memory));
}

struct slot *mapper_map(CUmemGenericAllocationHandle memory, uint64_t bytes,
                        const struct device *device, uint64_t peers)
{
    arena_reserve();
    struct slot *slot = arena_claim(bytes);
    if (slot)
        slot->peers = peers;
    if (!slot || map_at(slot->base, bytes, memory, device, peers))
        return slot;
    arena_give_back(slot);
    return NULL;
}

bool mapper_has_peers(void)
{
    return has_peers;
}

void mapper_set_peers(struct slot *slot, uint64_t peers)
{
    lock_assert_held(LOCK_MAPPER, __func__);
    has_peers |= peers != 0;
    set_access(slot->base, slot->bytes, peers & ~slot->peers, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    set_access(slot->base, slot->bytes, slot->peers & ~peers, CU_MEM_ACCESS_FLAGS_PROT_NONE);
    slot->peers = peers;
}

bool mapper_replace(const struct slot *slot, const struct device *device,
                    CUmemGenericAllocationHandle memory, const struct mapper_part *parts,
                    size_t count)
{
    lock_assert_held(LOCK_MAPPER, __func__);
    DRIVER(cuMemUnmap(slot->base, slot->bytes));
    uint64_t done = 0;
    for (size_t i = 0; i < count; done += parts[i++].bytes) {
        if (!map_at(slot->base + done, parts[i].bytes, parts[i].memory, device, slot->peers))
            break;
    }
    if (done == slot->bytes)
        return true;
    if (done)
        DRIVER(cuMemUnmap(slot->base, done));
    if (!map_at(slot->base, slot->bytes, memory, device, slot->peers))
        fatal("cannot map a graph's buffer again");
    return false;
}

void mapper_unmap_later(struct slot *slot)
{
    DL_APPEND(to_unmap, slot);
}

const struct slot *mapper_last_to_unmap(void)
{
    return to_unmap ? to_unmap->prev : unmapping ? unmapping->prev : NULL;
}

void mapper_unmap_due(bool wait)
{
    if (!mapper_last_to_unmap() || (!wait && lock.owner))
        return;
    MAPPER_HOLD;
    struct slot *slot, *next;
    DL_FOREACH_SAFE (to_unmap, slot, next) {
        if (busy_free_passed(slot->freed, slot->free_serial) &&
            !loose_ends_lie_in(slot->base, slot->bytes)) {
            DL_DELETE(to_unmap, slot);
            DL_APPEND(unmapping, slot);
        }
    }
    if (!unmapping)
        return;

    RELAX_CAPTURE_MODE;
    DL_FOREACH (unmapping, slot) {
        DRIVER(cuMemUnmap(slot->base, slot->bytes));
        if (slot->own_memory)
            DRIVER(cuMemRelease(slot->own_memory));
    }

    DL_FOREACH (unmapping, slot)
        arena_give_back(slot);
    unmapping = NULL;
}
