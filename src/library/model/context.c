/* What gpuguard keeps for each device and each context. */
#include "model/context.h"

#include "base/fatal.h"
#include "base/lock.h"
#include "base/platform.h"
#include "record/journal.h"

#include <sys/mman.h>

/* Machine code, which loads in microseconds, and PTX for drivers older than the compiler. */
extern const char embedded_canary_fatbin[], embedded_canary_ptx[];

struct context *_Atomic contexts;
void (*context_on_new)(void);

static struct lock setup_lock = {.rank = LOCK_CONTEXT_SETUP};
static struct device devices[DEVICE_LIMIT];

static void describe_device(struct device *device, int ordinal)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal},
    };
    size_t page = 0;
    if (driver_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED))
        DRIVER(cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    device->ordinal = ordinal;
    device->major = driver_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    device->minor = driver_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    DRIVER(cuDeviceTotalMem_v2(&device->memory_bytes, ordinal));
    device->can_map = page != 0 && 2 * MIB % page == 0;
    device->can_export = driver_device_attribute(
        ordinal, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
    device->can_rdma = driver_device_attribute(
        ordinal, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
    device->can_decompress =
        driver_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK);
    if (!device->can_map)
        journal_note("Device %d has no virtual memory management, so its buffers have canaries and "
                     "no guard pages. gpuguard doctor says what helps.",
                     ordinal);
}

struct device *device_get(int ordinal)
{
    if (ordinal < 0 || ordinal >= DEVICE_LIMIT)
        return NULL;
    if (!devices[ordinal].is_known) {
        struct device device = {.is_known = true};
        describe_device(&device, ordinal);
        if (!devices[ordinal].is_known)
            devices[ordinal] = device;
    }
    return &devices[ordinal];
}

uint32_t *context_queue_control(void)
{
    static uint32_t *page;
    return page = page ?: map_or_die(processor_page_size(), MAP_SHARED);
}

#define MAILBOX_BYTES round_up(sizeof(struct canary_mailbox), processor_page_size())

/* The mailbox is our own mapping, so that it outlives the context. */
static struct context *create(struct device *device)
{
    struct context *context = calloc_or_die(1, sizeof *context);
    context->device = device;
    context->ended = true;
    context->mailbox = map_or_die(MAILBOX_BYTES, MAP_PRIVATE);
    /* An old size of 0 maps shared memory a second time. If it fails, the count just stays 0. */
    mremap(context_queue_control(), 0, processor_page_size(), MREMAP_MAYMOVE | MREMAP_FIXED,
           context->mailbox);
    madvise(context->mailbox, MAILBOX_BYTES, MADV_DONTFORK);
    context->next = contexts;
    contexts = context;
    return context;
}

/* It counts as ended until it has been set up. */
static struct context *take(struct device *device)
{
    struct context *context = contexts;
    while (context && !(context->device == device && context->reusable))
        context = context->next;
    if (!context)
        return create(device);
    context->reusable = context->no_canaries = false;
    context->own_stream = NULL;
    /* context_forget leaves the old reports in place if the program has locked its memory. */
    for (size_t i = 0; i < CANARY_DAMAGES; i++)
        __atomic_store_n(&context->mailbox->damages[i].serial, 0, __ATOMIC_RELAXED);
    context->damages_read = 0;
    context->parts = (struct parts){0};
    context->order.legacy = NULL;
    return context;
}

/* The kernel is loaded now, since loading can wait for running kernels and none of the program's
 * has started yet. */
static CUresult equip(struct context *context)
{
    context_dismiss_faults(context);
    CUresult result =
        DRIVER(cuMemHostRegister_v2(context->mailbox, MAILBOX_BYTES, CU_MEMHOSTREGISTER_DEVICEMAP));
    result =
        result
            ?: DRIVER(cuMemHostGetDevicePointer_v2(&context->mailbox_address, context->mailbox, 0));
    return result
               ?: driver_load_kernel(&context->canary_kernel, embedded_canary_fatbin,
                                     embedded_canary_ptx, CANARY_KERNEL_NAME);
}

bool context_primary_is_active(CUdevice device)
{
    unsigned flags;
    int active = 0;
    return DRIVER(cuDevicePrimaryCtxGetState(device, &flags, &active)) == CUDA_SUCCESS && active;
}

CUcontext context_primary_handle(CUdevice device)
{
    CUcontext handle = NULL;
    if (!context_primary_is_active(device) || DRIVER(cuDevicePrimaryCtxRetain(&handle, device)))
        return NULL;
    DRIVER(cuDevicePrimaryCtxRelease_v2(device));
    return handle;
}

/* The second question would end a blocking stream's capture. The first fails then, harmlessly. */
static bool current_is_green(void)
{
    CUstreamCaptureStatus status;
    CUgreenCtx green = NULL;
    return DRIVER(cuStreamIsCapturing(CU_STREAM_LEGACY, &status)) == CUDA_SUCCESS &&
           DRIVER(cuStreamGetGreenCtx(CU_STREAM_LEGACY, &green)) == CUDA_SUCCESS && green;
}

static void set_up(CUcontext handle)
{
    if (DRIVER(cuCtxPushCurrent_v2(handle)) != CUDA_SUCCESS)
        return;
    CUdevice ordinal = -1;
    DRIVER(cuCtxGetDevice(&ordinal));
    struct device *device = device_get(ordinal);
    if (device) {
        static uint64_t serials;
        struct context *context = take(device);
        context->handle = handle;
        context->serial = ++serials;
        RELAX_CAPTURE_MODE;
        context->primary = current_is_green() ? context_primary_handle(ordinal) : NULL;
        CUresult result = equip(context);
        if (result != CUDA_SUCCESS) {
            context->canary_kernel = NULL;
            journal_note("A context on device %d was not checked at all: gpuguard's kernel could "
                         "not be set up there (CUDA error %d). Run gpuguard doctor.",
                         ordinal, result);
        }
        context->ended = false;
    }
    DRIVER(cuCtxPopCurrent_v2(&handle));
}

struct context *context_find(CUcontext handle)
{
    struct context *context = contexts;
    while (context && (context->ended || context->handle != handle))
        context = context->next;
    return context;
}

struct context *context_get(CUcontext handle)
{
    struct context *context = handle ? context_find(handle) : NULL;
    if (handle && !context) {
        LOCK_HOLD(&setup_lock);
        if (!context_find(handle))
            set_up(handle);
        context = context_find(handle);
        if (context && context_on_new)
            context_on_new();
    }
    return context && context->canary_kernel ? context : NULL;
}

static CUcontext current_handle(void)
{
    CUcontext handle = NULL;
    DRIVER(cuCtxGetCurrent(&handle));
    return handle;
}

struct context *context_current(void)
{
    return context_get(current_handle());
}

struct context *context_find_current(void)
{
    return context_find(current_handle());
}

bool context_enter(const struct context *context)
{
    return context && current_handle() != context->handle &&
           !DRIVER(cuCtxPushCurrent_v2(context->handle));
}

void context_leave(const bool *entered)
{
    if (*entered)
        DRIVER(cuCtxPopCurrent_v2(&(CUcontext){NULL}));
}

void context_dismiss_faults(struct context *context)
{
    struct canary_mailbox *mailbox = context->mailbox;
    uint32_t count = __atomic_load_n(&mailbox->queue_control[CANARY_FAULT_COUNT], __ATOMIC_ACQUIRE);
    __atomic_store_n(&mailbox->faults_known, count, __ATOMIC_RELEASE);
}

void context_forget(struct context *context)
{
    context->ended = true;
    madvise(context->mailbox, sizeof *context->mailbox, MADV_DONTNEED);
}

/* One that died keeps its error, for the calls that are still to meet it. */
void context_release(struct context *context)
{
    context->reusable = !context->error;
}
