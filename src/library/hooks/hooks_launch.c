/* The calls that launch kernels, or queue work that may wait for the host. */
#include "base/state.h"
#include "checks/table.h"
#include "evidence/fault.h"
#include "hooks/hook.h"
#include "pipeline/sync.h"
#include "pipeline/watcher.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define SHAPE                                                                                      \
    unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared
#define SHAPE_VALUES gx, gy, gz, bx, by, bz, shared

HOOK_PAIR(cuLaunchKernel, _ptsz,
          (CUfunction f, SHAPE, CUstream stream, void **parameters, void **extra),
          (f, SHAPE_VALUES, stream, parameters, extra))
{
    struct launch_call launch =
        LAUNCH_CALL(call.api, f, gx, gy, gz, bx, by, bz, shared, parameters, extra);
    CUresult result = CUDA_SUCCESS;
    for (watcher_enter(&launch, stream, call.per_thread); watcher_next(&launch, &result);)
        result = real(launch.function, SHAPE_VALUES, stream, launch.parameters, launch.extra);
    return watcher_leave(result);
}

HOOK_PAIR(cuLaunchCooperativeKernel, _ptsz,
          (CUfunction f, SHAPE, CUstream stream, void **parameters),
          (f, SHAPE_VALUES, stream, parameters))
{
    struct launch_call launch =
        LAUNCH_CALL(call.api, f, gx, gy, gz, bx, by, bz, shared, parameters, NULL);
    CUresult result = CUDA_SUCCESS;
    for (watcher_enter(&launch, stream, call.per_thread); watcher_next(&launch, &result);)
        result = real(launch.function, SHAPE_VALUES, stream, launch.parameters);
    return watcher_leave(result);
}

HOOK_PAIR(cuLaunchKernelEx, _ptsz,
          (const CUlaunchConfig *config, CUfunction f, void **parameters, void **extra),
          (config, f, parameters, extra))
{
    if (!config)
        return real(config, f, parameters, extra);
    struct launch_call launch = arguments_of_config(call.api, f, config, parameters, extra);
    sync_before_extended_launch(config, call.per_thread);
    CUresult result = CUDA_SUCCESS;
    for (watcher_enter(&launch, config->hStream, call.per_thread); watcher_next(&launch, &result);)
        result = real(config, launch.function, launch.parameters, launch.extra);
    result = watcher_leave(result);
    if (result == CUDA_SUCCESS)
        sync_after_extended_launch(config, call.per_thread);
    return result;
}

/* These take their block shape and arguments from earlier calls, which are not followed. */
#define LEGACY(name, parameters, arguments, width, height, stream)                                 \
    HOOK(name, parameters, arguments)                                                              \
    {                                                                                              \
        watcher_enter(&LAUNCH_CALL(call.api, f, width, height, 1, 0, 0, 0, 0, NULL, NULL), stream, \
                      false);                                                                      \
        return watcher_leave(real arguments);                                                      \
    }

LEGACY(cuLaunch, (CUfunction f), (f), 1, 1, NULL)
LEGACY(cuLaunchGrid, (CUfunction f, int x, int y), (f, x, y), x, y, NULL)
LEGACY(cuLaunchGridAsync, (CUfunction f, int x, int y, CUstream stream), (f, x, y, stream), x, y,
       stream)

/* One call starts a kernel on each device, so each is recorded once all are queued. */
HOOK(cuLaunchCooperativeKernelMultiDevice,
     (CUDA_LAUNCH_PARAMS * launches, unsigned count, unsigned flags), (launches, count, flags))
{
    CUresult result = real(launches, count, flags);
    for (unsigned i = 0; i < count && result == CUDA_SUCCESS; i++) {
        const CUDA_LAUNCH_PARAMS *one = &launches[i];
        struct launch_watch watch;
        launch_begin(&watch, &LAUNCH_CALL_OF(call.api, one->function, one, one->kernelParams, NULL),
                     one->hStream, false, false);
        result = launch_end(&watch, result);
    }
    return fault_filter(result);
}

/* The host can learn from what comes next in the stream how far that has come. Another thread can
 * do so, and act on it, before the call is back. */
static struct stream *signal_to_host(CUstream cu_stream, bool per_thread)
{
    struct stream *stream = stream_get(cu_stream, per_thread);
    checks_run(BEFORE, &(struct work){.kind = WORK_SIGNAL, .stream = stream, .tells_host = true});
    checks_tell(WORK_HIDDEN_ORDER, stream);
    return stream;
}

#define MAY_BLOCK(name, parameters, arguments)                                                     \
    HOOK_PAIR(name, _ptsz, parameters, arguments)                                                  \
    {                                                                                              \
        struct stream *queue = signal_to_host(stream, call.per_thread);                            \
        state.host_waits_coming++;                                                                 \
        CUresult result = real arguments;                                                          \
        if (result == CUDA_SUCCESS && queue)                                                       \
            stream_add_host_wait(queue);                                                           \
        state.host_waits_coming--;                                                                 \
        return fault_filter(result);                                                               \
    }

#define SIGNALS(name, parameters, arguments)                                                       \
    HOOK_PAIR(name, _ptsz, parameters, arguments)                                                  \
    {                                                                                              \
        signal_to_host(stream, call.per_thread);                                                   \
        checks_tell(WORK_EXPOSURE, NULL);                                                          \
        return real arguments;                                                                     \
    }
#define WRITE_VALUE(name, type)                                                                    \
    SIGNALS(name, (CUstream stream, CUdeviceptr address, type value, unsigned flags),              \
            (stream, address, value, flags))

WRITE_VALUE(cuStreamWriteValue32_v2, cuuint32_t)
WRITE_VALUE(cuStreamWriteValue64_v2, cuuint64_t)
SIGNALS(cuSignalExternalSemaphoresAsync,
        (const CUexternalSemaphore *semaphores, const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS *list,
         unsigned count, CUstream stream),
        (semaphores, list, count, stream))

#define WAIT_VALUE(name, type)                                                                     \
    MAY_BLOCK(name, (CUstream stream, CUdeviceptr address, type value, unsigned flags),            \
              (stream, address, value, flags))
#define BATCH(name)                                                                                \
    MAY_BLOCK(name,                                                                                \
              (CUstream stream, unsigned count, CUstreamBatchMemOpParams *list, unsigned flags),   \
              (stream, count, list, flags))

WAIT_VALUE(cuStreamWaitValue32, cuuint32_t)
WAIT_VALUE(cuStreamWaitValue32_v2, cuuint32_t)
WAIT_VALUE(cuStreamWaitValue64, cuuint64_t)
WAIT_VALUE(cuStreamWaitValue64_v2, cuuint64_t)
BATCH(cuStreamBatchMemOp)
BATCH(cuStreamBatchMemOp_v2)
MAY_BLOCK(cuLaunchHostFunc, (CUstream stream, CUhostFn function, void *data),
          (stream, function, data))
MAY_BLOCK(cuLaunchHostFunc_v2, (CUstream stream, CUhostFn function, void *data, unsigned mode),
          (stream, function, data, mode))
MAY_BLOCK(cuStreamAddCallback,
          (CUstream stream, CUstreamCallback function, void *data, unsigned flags),
          (stream, function, data, flags))
MAY_BLOCK(cuWaitExternalSemaphoresAsync,
          (const CUexternalSemaphore *semaphores, const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS *list,
           unsigned count, CUstream stream),
          (semaphores, list, count, stream))
