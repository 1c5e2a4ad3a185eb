/* The calls that wait for the device, or end a stream, a module or a context. */
#include "base/platform.h"
#include "checks/background.h"
#include "checks/capture.h"
#include "checks/graph.h"
#include "checks/memory.h"
#include "checks/sync.h"
#include "evidence/fault.h"
#include "evidence/misuse.h"
#include "heap/canaries.h"
#include "heap/heap.h"
#include "heap/packed.h"
#include "hooks/hook.h"
#include "model/kernels.h"
#include "stacks/stacks.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

HOOK_PAIR(cuStreamSynchronize, _ptsz, (CUstream cu_stream), (cu_stream))
{
    struct fence fence = sync_before_wait(stream_get(cu_stream, call.per_thread));
    return sync_after_wait(fence, real(cu_stream));
}

HOOK_PAIR(cuStreamQuery, _ptsz, (CUstream cu_stream), (cu_stream))
{
    return fault_filter(real(cu_stream));
}

HOOK(cuEventSynchronize, (CUevent event), (event))
{
    return fault_filter(real(event));
}

HOOK(cuEventQuery, (CUevent event), (event))
{
    return fault_filter(real(event));
}

static CUresult synchronize(struct context *context, CUresult (*wait)(CUcontext))
{
    CUresult result = sync_context(context, wait);
    if (result == CUDA_SUCCESS)
        memory_finish_deferred_frees(context, false);
    if (result == CUDA_SUCCESS && !context->device->can_map && !state.captures)
        packed_trim();
    return result;
}

HOOK(cuCtxSynchronize_v2, (CUcontext handle), (handle))
{
    struct context *context = handle ? context_get(handle) : context_current();
    return context ? synchronize(context, real) : fault_filter(real(handle));
}

/* The macros cannot spell an empty parameter list. */
static CUresult wrap_synchronize(void)
{
    if (!hooks_active)
        return hooks_resolve(true) ? driver.cuCtxSynchronize() : CUDA_ERROR_NOT_FOUND;
    struct context *context = context_current();
    return context ? synchronize(context, sync_call_driver)
                   : fault_filter(driver.cuCtxSynchronize());
}
HOOK_EXPORT(cuCtxSynchronize, wrap_synchronize);

/* Its last marker is what lets the buffers that were freed in it go. */
static CUresult destroy_stream(__typeof__(cuStreamDestroy) *real, CUstream cu_stream)
{
    bool ordinary = cu_stream && cu_stream != CU_STREAM_LEGACY && cu_stream != CU_STREAM_PER_THREAD;
    struct stream *stream = ordinary ? stream_find(cu_stream) : NULL;
    bool captured = stream && capture_disown(stream);
    if (stream) {
        stream_lock(stream);
        canaries_flush(stream, 0);
        stream_unlock(stream);
        stream_retire(stream);
    }
    CUresult result = real(cu_stream);
    if (captured)
        capture_ended(NULL);
    return fault_filter(result);
}

HOOK(cuStreamDestroy, (CUstream cu_stream), (cu_stream))
{
    return destroy_stream(real, cu_stream);
}

HOOK(cuStreamDestroy_v2, (CUstream cu_stream), (cu_stream))
{
    return destroy_stream(real, cu_stream);
}

HOOK(cuModuleUnload, (CUmodule module), (module))
{
    CUresult result = fault_filter(real(module));
    kernels_forget_handles();
    return result;
}

HOOK(cuLibraryUnload, (CUlibrary library), (library))
{
    CUresult result = fault_filter(real(library));
    kernels_forget_handles();
    return result;
}

HOOK(cuCtxSetLimit, (CUlimit limit, size_t value), (limit, value))
{
    CUresult result = real(limit, value);
    fault_remember_limits();
    return result;
}

static void before_end(struct context *context)
{
    if (context && context->canary_kernel && sync_briefly(context) == CUDA_SUCCESS)
        sync_check(context, NULL);
}

static void after_end(struct context *context)
{
    if (!context)
        return;
    capture_forget_context(context);
    memory_finish_deferred_frees(context, true);
    misuse_report_leaks(context);
    heap_end_context(context, stacks_capture(STACK_CALL));
    graphs_forget_ended();
    kernels_forget_handles();
}

/* gpuguard's threads stay out of a context while it goes. */
static CUresult destroy_context(__typeof__(cuCtxDestroy) *real, CUcontext handle)
{
    struct context *context = context_find(handle);
    before_end(context);
    background_pause();
    CUresult result = real(handle);
    if (result == CUDA_SUCCESS || driver_error_is_fatal(result))
        after_end(context);
    background_resume();
    return result;
}

static bool primary_is_active(CUdevice device)
{
    unsigned flags;
    int active = 0;
    return driver.cuDevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS && active;
}

static struct context *primary_of(CUdevice device)
{
    CUcontext handle = NULL;
    if (!primary_is_active(device))
        return NULL;
    if (driver.cuDevicePrimaryCtxRetain(&handle, device) == CUDA_SUCCESS) {
        driver.cuDevicePrimaryCtxRelease_v2(device);
        return context_find(handle);
    }
    /* A dead context cannot be retained. */
    struct context *context = contexts;
    while (context && (context->ended || !context->error || context->device->ordinal != device))
        context = context->next;
    return context;
}

/* Nothing says beforehand whether a release is the last. */
static CUresult end_primary(__typeof__(cuDevicePrimaryCtxReset) *real, CUdevice device, bool reset)
{
    struct context *context = primary_of(device);
    before_end(context);
    background_pause();
    CUresult result = real(device);
    if ((reset && result == CUDA_SUCCESS) || !primary_is_active(device))
        after_end(context);
    background_resume();
    return result;
}

#define ENDS(name, type, how)                                                                      \
    HOOK(name, (type which), (which))                                                              \
    {                                                                                              \
        return how;                                                                                \
    }

/* PyCUDA ends its contexts this way. Only the last of several detaches does. */
HOOK(cuCtxDetach, (CUcontext handle), (handle))
{
    struct context *context = context_find(handle);
    if (!context || context->attachments == 0)
        return destroy_context(real, handle);
    context->attachments--;
    return real(handle);
}

HOOK(cuCtxAttach, (CUcontext * handle, unsigned flags), (handle, flags))
{
    CUresult result = real(handle, flags);
    struct context *context = result == CUDA_SUCCESS ? context_get(*handle) : NULL;
    if (context)
        context->attachments++;
    return result;
}

/* Its buffers belong to the primary context and live on. */
HOOK(cuGreenCtxDestroy, (CUgreenCtx green), (green))
{
    CUcontext handle = NULL;
    struct context *context =
        driver.cuCtxFromGreenCtx(&handle, green) ? NULL : context_find(handle);
    before_end(context);
    background_pause();
    CUresult result = real(green);
    if (result == CUDA_SUCCESS && context) {
        capture_forget_context(context);
        heap_leave_context(context);
    }
    background_resume();
    return result;
}

ENDS(cuCtxDestroy, CUcontext, destroy_context(real, which))
ENDS(cuCtxDestroy_v2, CUcontext, destroy_context(real, which))
ENDS(cuDevicePrimaryCtxReset, CUdevice, end_primary(real, which, true))
ENDS(cuDevicePrimaryCtxReset_v2, CUdevice, end_primary(real, which, true))
ENDS(cuDevicePrimaryCtxRelease, CUdevice, end_primary(real, which, false))
ENDS(cuDevicePrimaryCtxRelease_v2, CUdevice, end_primary(real, which, false))

static void set_peer(CUcontext handle, bool enabled)
{
    struct context *user = context_current(), *owner = context_get(handle);
    if (!user || !owner || user->device == owner->device)
        return;
    uint64_t bit = UINT64_C(1) << user->device->ordinal;
    state_lock();
    owner->device->peers = enabled ? owner->device->peers | bit : owner->device->peers & ~bit;
    heap_update_peers(owner->device);
    state_unlock();
}

HOOK(cuCtxEnablePeerAccess, (CUcontext peer, unsigned flags), (peer, flags))
{
    CUresult result = real(peer, flags);
    if (result == CUDA_SUCCESS)
        set_peer(peer, true);
    return result;
}

HOOK(cuCtxDisablePeerAccess, (CUcontext peer), (peer))
{
    CUresult result = real(peer);
    if (result == CUDA_SUCCESS)
        set_peer(peer, false);
    return result;
}
