/* Ends a stream or a context, with the last checks before and the bookkeeping after. */
#include "checks/teardown.h"

#include "checks/background.h"
#include "checks/capture.h"
#include "checks/graph.h"
#include "checks/memory.h"
#include "checks/sync.h"
#include "evidence/fault.h"
#include "evidence/misuse.h"
#include "heap/canaries.h"
#include "heap/ipc.h"
#include "heap/reclaim.h"
#include "model/events.h"
#include "model/modules.h"
#include "stacks/stacks.h"

/* Its last marker is what lets the buffers that were freed in it go. */
CUresult teardown_stream(__typeof__(cuStreamDestroy) *real, CUstream cu_stream)
{
    bool ordinary = cu_stream && cu_stream != CU_STREAM_LEGACY && cu_stream != CU_STREAM_PER_THREAD;
    struct stream *stream = ordinary ? stream_find(cu_stream) : NULL;
    bool captured = stream && capture_disown(stream);
    if (stream) {
        canaries_flush_unlocked(stream);
        stream_retire(stream);
    }
    CUresult result = real(cu_stream);
    if (captured)
        capture_ended(NULL);
    return fault_filter(result);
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
    events_host_saw_context(context);
    streams_end_context(context);
    ipc_forget_context(context);
    bool unused = reclaim_context(context, stacks_capture(STACK_CALL));
    graphs_forget_ended();
    modules_unloaded();
    if (unused)
        context_release(context);
}

/* gpuguard's threads stay out of a context while it goes. */
CUresult teardown_context(__typeof__(cuCtxDestroy) *real, CUcontext handle)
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
CUresult teardown_primary(__typeof__(cuDevicePrimaryCtxReset) *real, CUdevice device, bool reset)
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

/* Its buffers belong to the primary context and live on. */
CUresult teardown_green_context(__typeof__(cuGreenCtxDestroy) *real, CUgreenCtx green)
{
    CUcontext handle = NULL;
    struct context *context =
        driver.cuCtxFromGreenCtx(&handle, green) ? NULL : context_find(handle);
    before_end(context);
    background_pause();
    CUresult result = real(green);
    if (result == CUDA_SUCCESS && context) {
        capture_forget_context(context);
        streams_end_context(context);
    }
    background_resume();
    return result;
}
