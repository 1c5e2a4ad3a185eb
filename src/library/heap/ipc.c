/* Legacy IPC for guarded buffers, between processes that both run under gpuguard. */
#include "heap/ipc.h"

#include "base/fatal.h"
#include "base/lock.h"
#include "common/descriptor.h"
#include "heap/bounds.h"
#include "heap/private/mapper.h"
#include "heap/private/packed.h"
#include "heap/reclaim.h"
#include "record/journal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <utlist.h>

#define TICKET_MAGIC "gpuguard-ipc-1"

/* What our handles hold. Anyone can see the socket's name, so the secret is apart from it. */
struct ticket {
    char magic[16];
    uint64_t socket;
    uint64_t secret;
    uint64_t address;
    uint64_t id;
};
_Static_assert(sizeof(struct ticket) <= sizeof(CUipcMemHandle), "a ticket must fit a handle");

/* It comes with a file descriptor, unless the memory is from cuMemAlloc and has a `handle`. */
struct offer {
    uint64_t bytes, offset, size;
    CUipcMemHandle handle;
};

struct import {
    struct ticket ticket;
    CUdeviceptr address;
    CUdeviceptr opened; /* by the driver */
    struct context *context;
    bool from_pool;
    unsigned opens;
    struct import *next;
};

static struct lock lock = LOCK_INITIALIZER(LOCK_IMPORTS);
static struct ticket own = {.magic = TICKET_MAGIC};
static int listener = -1;
static struct import *imports;

static socklen_t socket_address(uint64_t name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = sprintf(address->sun_path + 1, "gpuguard-%016llx", (unsigned long long)name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static void limit_waiting(int connection, time_t seconds)
{
    struct timeval limit = {.tv_sec = seconds};
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

/* Needs the mapper's lock, which keeps the memory from being released meanwhile. */
static bool prepare_offer(const struct ticket *ticket, struct offer *offer, int *file)
{
    state_lock();
    const struct allocation *allocation = heap_find(ticket->address);
    if (!allocation || allocation->facts.id != ticket->id || !allocation_live(allocation) ||
        !allocation->block) {
        state_unlock();
        return false;
    }
    const struct block *block = allocation->block;
    const struct slot *slot = block->chunk ? block->chunk->slot : allocation->slot;
    const struct context *context = block->context;
    CUmemGenericAllocationHandle memory = block->chunk ? slot->own_memory : block->memory;
    CUdeviceptr base = slot->base;
    *offer = (struct offer){.bytes = slot->bytes,
                            .offset = allocation->facts.address - base,
                            .size = allocation->facts.size};
    state_unlock();

    if (!context)
        return !driver.cuMemExportToShareableHandle(file, memory,
                                                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    bool entered = context_enter(context);
    CUresult result = driver.cuIpcGetMemHandle(&offer->handle, base);
    context_leave(entered);
    return result == CUDA_SUCCESS;
}

static void answer(int connection)
{
    struct ticket ticket;
    struct offer offer;
    int file = -1;
    limit_waiting(connection, 2);
    if (recv(connection, &ticket, sizeof ticket, 0) != sizeof ticket || ticket.secret != own.secret)
        return;
    mapper_lock();
    bool valid = prepare_offer(&ticket, &offer, &file);
    mapper_unlock();
    if (!valid)
        return;
    descriptor_send(connection, &offer, sizeof offer, file);
    if (file >= 0)
        close(file);
}

static void *serve(__attribute__((unused)) void *unused)
{
    driver_relax_capture_mode();
    int connection;
    while ((connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0 || errno != EBADF) {
        if (connection < 0) {
            clock_sleep(10 * MILLISECONDS);
            continue;
        }
        answer(connection);
        close(connection);
    }
    return NULL;
}

static void start_serving(void)
{
    struct sockaddr_un address;
    if (getentropy(&own.socket, sizeof own.socket) || getentropy(&own.secret, sizeof own.secret))
        return;
    listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    socklen_t length = socket_address(own.socket, &address);
    if (bind(listener, (struct sockaddr *)&address, length) || listen(listener, SOMAXCONN) ||
        !thread_start(serve, "gpuguard-ipc"))
        listener = -1;
}

CUresult ipc_export(CUipcMemHandle *handle, CUdeviceptr address)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_serving);
    struct ticket ticket = own;
    state_lock();
    struct allocation *allocation = heap_find(address);
    if (allocation && allocation_live(allocation) && allocation->block) {
        allocation->exported = allocation->block->exported = true;
        ticket.address = allocation->facts.address;
        ticket.id = allocation->facts.id;
    }
    state_unlock();
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &ticket, sizeof ticket);
    return listener < 0 ? CUDA_ERROR_OPERATING_SYSTEM
           : ticket.id  ? CUDA_SUCCESS
                        : CUDA_ERROR_INVALID_VALUE;
}

bool ipc_recognizes(const CUipcMemHandle *handle)
{
    return memcmp(handle, TICKET_MAGIC, sizeof TICKET_MAGIC) == 0;
}

static bool fetch_offer(const struct ticket *ticket, struct offer *offer, int *file)
{
    struct sockaddr_un address;
    socklen_t length = socket_address(ticket->socket, &address);
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return false;
    limit_waiting(connection, 60);
    bool fetched =
        TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *)&address, length)) == 0 &&
        send(connection, ticket, sizeof *ticket, MSG_NOSIGNAL) == sizeof *ticket &&
        descriptor_receive(connection, offer, sizeof *offer, file);
    close(connection);
    return fetched;
}

static CUresult map_offer(struct import *import, const struct offer *offer, int file,
                          uint32_t stack)
{
    CUmemGenericAllocationHandle memory;
    CUresult result = driver.cuMemImportFromShareableHandle(
        &memory, (void *)(intptr_t)file, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (result != CUDA_SUCCESS)
        return result;
    struct device *device = import->context->device;
    state_lock();
    uint64_t peers = device->peers;
    state_unlock();
    struct slot *slot = mapper_map(memory, offer->bytes, device, peers);
    state_lock();
    if (slot) {
        import->address = slot->base + offer->offset;
        struct record_allocation facts = {.address = import->address,
                                          .size = offer->size,
                                          .peers = peers,
                                          .kind = ALLOCATION_IMPORTED,
                                          .protection = PROTECTION_GUARD,
                                          .stack = stack};
        bounds_allow(slot->start, slot->span, facts.address,
                     facts.address + facts.size + settings.slack);
        struct allocation *allocation = slot_occupy(slot, device, facts);
        allocation->context = import->context;
        allocation->from_pool = import->from_pool;
    }
    state_unlock();
    driver.cuMemRelease(memory);
    return slot ? CUDA_SUCCESS : CUDA_ERROR_MAP_FAILED;
}

static CUresult open_new(struct import *import, uint32_t stack)
{
    struct offer offer;
    int file = -1;
    if (!fetch_offer(&import->ticket, &offer, &file))
        return CUDA_ERROR_INVALID_HANDLE;
    if (file < 0) {
        CUresult result = driver.cuIpcOpenMemHandle_v2(&import->opened, offer.handle,
                                                       CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
        import->address = import->opened + offer.offset;
        return result;
    }
    CUresult result = map_offer(import, &offer, file, stack);
    close(file);
    return result;
}

CUresult ipc_open(CUdeviceptr *address, const CUipcMemHandle *handle, struct context *context,
                  bool from_pool, uint32_t stack)
{
    struct import wanted = {.context = context, .from_pool = from_pool}, *import;
    memcpy(&wanted.ticket, handle, sizeof wanted.ticket);
    /* The driver does not let a process open its own handle either. */
    if (wanted.ticket.socket == own.socket)
        return CUDA_ERROR_INVALID_CONTEXT;

    lock_take(&lock);
    LL_FOREACH (imports, import) {
        if (import->context == context && !memcmp(&import->ticket, handle, sizeof import->ticket))
            break;
    }
    CUresult result = import ? CUDA_SUCCESS : open_new(&wanted, stack);
    if (!import && result == CUDA_SUCCESS) {
        import = calloc_or_die(1, sizeof *import);
        *import = wanted;
        LL_PREPEND(imports, import);
    }
    if (import) {
        import->opens++;
        *address = import->address;
    }
    lock_release(&lock);
    return result;
}

bool ipc_close(CUdeviceptr address, struct fence after, uint32_t stack)
{
    struct import *import;
    lock_take(&lock);
    LL_SEARCH_SCALAR(imports, import, address, address);
    bool found = import != NULL;
    if (found && --import->opens == 0) {
        if (import->opened) {
            driver.cuIpcCloseMemHandle(import->opened);
        } else {
            state_lock();
            struct allocation *allocation = heap_find(address);
            allocation->slot->freed = after;
            heap_free(allocation, after, ALLOCATION_FREED, stack);
            state_unlock();
            reclaim_unmap(true);
        }
        LL_DELETE(imports, import);
        free(import);
    }
    lock_release(&lock);
    return found;
}

void ipc_forget_context(const struct context *context)
{
    lock_take(&lock);
    for (struct import **link = &imports, *import; (import = *link);) {
        if (import->context == context) {
            *link = import->next;
            free(import);
        } else {
            link = &import->next;
        }
    }
    lock_release(&lock);
}
