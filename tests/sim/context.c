/* Devices, contexts and peer access. */
#include "sim.h"

#include <stdio.h>

enum { STACK_DEPTH = 16 };

static struct CUctx_st primaries[MAX_DEVICES];
static CUcontext created;
static _Thread_local CUcontext stack[STACK_DEPTH + 1]; /* the first stays null */
static _Thread_local int depth;

CUresult device_check(CUdevice device)
{
    return REQUIRE(device >= 0 && device < settings.devices, INVALID_DEVICE);
}

static int device_attribute(CUdevice_attribute attribute)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
        return settings.vmm;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return 1;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return settings.major;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return settings.minor;
    case CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK:
        return settings.major == 10 ? CU_MEM_DECOMPRESS_ALGORITHM_LZ4 : 0;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    case CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT:
        return 32;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT:
        return 512;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
        return INT32_MAX;
    default:
        return 0;
    }
}

API(cuDeviceGetCount, (int *count), ANSWER(count, settings.devices))
API(cuDeviceGet, (CUdevice * device, int ordinal), device_check(ordinal) ?: ANSWER(device, ordinal))
API(cuDeviceGetName, (char *name, int size, CUdevice device),
    device_check(device) ?: DO(snprintf(name, size, SIM_DEVICE_NAME)))
API(cuDeviceTotalMem_v2, (size_t * size, CUdevice device),
    device_check(device) ?: ANSWER(size, settings.memory))
API(cuDeviceGetAttribute, (int *value, CUdevice_attribute attribute, CUdevice device),
    device_check(device) ?: ANSWER(value, device_attribute(attribute)))
API(cuDeviceCanAccessPeer, (int *can, CUdevice device, CUdevice peer),
    device_check(device) ?: device_check(peer) ?: ANSWER(can, device != peer && settings.peers))

CUcontext context_current(void)
{
    return stack[depth];
}

static CUresult context_alive(CUcontext context)
{
    return REQUIRE(context, INVALID_CONTEXT) ?: REQUIRE(context->active, CONTEXT_IS_DESTROYED);
}

CUresult context_error(CUcontext context)
{
    return context_alive(context) ?: fault_error(context->device);
}

CUresult context_check(void)
{
    return context_error(context_current());
}

static CUcontext activate(CUcontext context, CUdevice device)
{
    if (!context->active) {
        context->device = device;
        context->active = true;
        context->id = sim_next_id();
        context->peers = 0;
        context->stack_limit = 1024;
        context->legacy_stream = stream_new(context, 0);
    }
    return context;
}

/* Mappings and pool memory belong to no context, and survive. */
static void deactivate(CUcontext context)
{
    if (!context->active)
        return;
    streams_drain(context);
    streams_destroy(context);
    memory_release_context(context);
    context->active = false;
}

static CUresult push(CUcontext context)
{
    return REQUIRE(context && depth < STACK_DEPTH, INVALID_VALUE) ?: DO(stack[++depth] = context);
}

static CUresult pop(CUcontext *context)
{
    if (depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context)
        *context = stack[depth];
    depth--;
    return CUDA_SUCCESS;
}

static CUresult set_current(CUcontext context)
{
    pop(NULL);
    return context ? push(context) : CUDA_SUCCESS;
}

static CUresult create(CUcontext *context, CUdevice device)
{
    *context = activate(sim_new(sizeof **context), device);
    LL_PREPEND(created, *context);
    return push(*context);
}

static CUresult destroy(CUcontext context)
{
    deactivate(context);
    return context == context_current() ? pop(NULL) : CUDA_SUCCESS;
}

static CUresult release(CUcontext primary)
{
    if (primary->retains == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--primary->retains == 0)
        deactivate(primary);
    return CUDA_SUCCESS;
}

static CUresult synchronize(CUcontext context)
{
    CUresult error = context_error(context) ?: capture_refuse_drain(context);
    for (CUcontext green = created; green && !error; green = green->next) {
        if (green->primary == context && green->active)
            streams_drain(green);
    }
    return error ?: streams_drain(context);
}

void context_drain_device(CUdevice device)
{
    streams_drain(&primaries[device]);
    for (CUcontext context = created; context; context = context->next) {
        if (context->device == device)
            streams_drain(context);
    }
}

/* A green context is its own CUcontext here, and has all of the device. */
static CUresult create_green(CUgreenCtx *green, CUdevice device)
{
    CUcontext context = activate(sim_new(sizeof *context), device);
    LL_PREPEND(created, context);
    context->primary = activate(&primaries[device], device);
    context->primary->retains++;
    return ANSWER(green, (CUgreenCtx)context);
}

static CUresult set_peer(CUcontext peer, bool enable)
{
    CUcontext context = context_current();
    unsigned bit = 1U << peer->device;
    if (peer->device == context->device || !settings.peers)
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (enable == !!(context->peers & bit))
        return enable ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED : CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
    context->peers ^= bit;
    return CUDA_SUCCESS;
}

API(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device),
    device_check(device) ?: fault_error(device) ?: DO(primaries[device].retains++)
                         ?: ANSWER(context, activate(&primaries[device], device)))
API(cuDevicePrimaryCtxRelease_v2, (CUdevice device),
    device_check(device) ?: release(&primaries[device]))
API(cuDevicePrimaryCtxReset_v2, (CUdevice device),
    device_check(device) ?: DO(deactivate(&primaries[device])))
API(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active),
    device_check(device) ?: ANSWER(flags, 0) ?: ANSWER(active, primaries[device].active))
API(cuCtxCreate_v2, (CUcontext * context, IGNORE unsigned flags, CUdevice device),
    device_check(device) ?: fault_error(device) ?: create(context, device))
API(cuCtxCreate_v4,
    (CUcontext * context, IGNORE CUctxCreateParams *options, IGNORE unsigned flags,
     CUdevice device),
    device_check(device) ?: fault_error(device) ?: create(context, device))
API(cuCtxDestroy_v2, (CUcontext context), context_alive(context) ?: destroy(context))
API(cuCtxPushCurrent_v2, (CUcontext context), push(context))
API(cuCtxPopCurrent_v2, (CUcontext * context), pop(context))
API(cuCtxSetCurrent, (CUcontext context), set_current(context))
API(cuCtxGetCurrent, (CUcontext * context), ANSWER(context, context_current()))
API(cuCtxGetDevice, (CUdevice * device),
    context_alive(context_current()) ?: ANSWER(device, context_current()->device))
API(cuCtxGetId, (CUcontext context, unsigned long long *id),
    context_alive(context = context ?: context_current()) ?: ANSWER(id, context->id))
API(cuCtxGetLimit, (size_t *value, CUlimit limit),
    context_check() ?: REQUIRE(limit == CU_LIMIT_STACK_SIZE, UNSUPPORTED_LIMIT)
                    ?: ANSWER(value, context_current()->stack_limit))
API(cuCtxSetLimit, (CUlimit limit, size_t value),
    context_check() ?: REQUIRE(limit == CU_LIMIT_STACK_SIZE, UNSUPPORTED_LIMIT)
                    ?: DO(context_current()->stack_limit = value))
API(cuCtxSynchronize, (void), synchronize(context_current()))
API(cuCtxSynchronize_v2, (CUcontext context), synchronize(context ?: context_current()))
API(cuCtxEnablePeerAccess, (CUcontext peer, IGNORE unsigned flags),
    context_check() ?: context_alive(peer) ?: set_peer(peer, true))
API(cuCtxDisablePeerAccess, (CUcontext peer),
    context_check() ?: context_alive(peer) ?: set_peer(peer, false))

#define CONTEXT(green) ((CUcontext)(green))
API(cuDeviceGetDevResource, (CUdevice device, CUdevResource *resource, CUdevResourceType type),
    device_check(device) ?: ANSWER(resource, ((CUdevResource){.type = type})))
API(cuDevResourceGenerateDesc,
    (CUdevResourceDesc * description, CUdevResource *resources, IGNORE unsigned count),
    ANSWER(description, (CUdevResourceDesc)resources))
API(cuGreenCtxCreate, (CUgreenCtx *green, IGNORE CUdevResourceDesc description, CUdevice device, IGNORE unsigned flags),
    device_check(device) ?: fault_error(device) ?: create_green(green, device))
API(cuGreenCtxDestroy, (CUgreenCtx green),
    context_alive(CONTEXT(green)) ?: destroy(CONTEXT(green)) ?: release(CONTEXT(green)->primary))
API(cuCtxFromGreenCtx, (CUcontext * context, CUgreenCtx green), ANSWER(context, CONTEXT(green)))
API(cuGreenCtxStreamCreate,
    (CUstream * stream, CUgreenCtx green, unsigned flags, IGNORE int priority),
    context_error(CONTEXT(green)) ?: ANSWER(stream, stream_new(CONTEXT(green), flags)))
API(cuStreamGetGreenCtx, (CUstream stream, CUgreenCtx *green),
    stream_find(&stream)
        ?: (stream->capture ? CUDA_SUCCESS : capture_refuse_wait(stream))
        ?: ANSWER(green, stream->context->primary ? (CUgreenCtx)stream->context : NULL))
