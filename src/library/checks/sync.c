/* What gpuguard does when the program waits for the device, or has finished with it. */
#include "checks/sync.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "evidence/dump.h"
#include "evidence/fault.h"
#include "evidence/queue.h"
#include "heap/canaries.h"
#include "heap/reclaim.h"
#include "model/busy.h"

#include <stdlib.h>

/* If nothing is due, the marker is taken and never queued: the program's wait stands in for it. */
struct fence sync_before_wait(struct stream *stream)
{
    if (!stream)
        return (struct fence){0};
    stream_lock(stream);
    state_lock();
    bool due = canaries_due(stream) > 0;
    state_unlock();
    struct fence fence = due ? canaries_flush(stream, 0) : (struct fence){0};
    if (!fence.stream) {
        state_lock();
        fence = fence_without_marker(stream);
        state_unlock();
    }
    stream_unlock(stream);
    return fence;
}

CUresult sync_after_wait(struct fence fence, CUresult result)
{
    result = fault_filter_wait(result, fence);
    if (result == CUDA_SUCCESS)
        reclaim_unmap(true);
    return result;
}

CUresult sync_call_driver(CUcontext handle)
{
    CUresult result = driver.cuCtxPushCurrent_v2(handle);
    if (result == CUDA_SUCCESS) {
        result = driver.cuCtxSynchronize();
        driver.cuCtxPopCurrent_v2(&handle);
    }
    return result;
}

CUresult sync_context(struct context *context, CUresult (*wait)(CUcontext handle))
{
    uint32_t count = context->stream_count;
    struct fence *fences = calloc_or_die(count, sizeof *fences);
    for (uint32_t i = 0; i < count; i++)
        fences[i] = sync_before_wait(context->streams[i]);
    CUresult result = fault_filter(wait(context->handle));
    for (uint32_t i = 0; i < count && result == CUDA_SUCCESS; i++)
        stream_confirm(fences[i].stream, fences[i].marker);
    if (count)
        result = sync_after_wait(fences[0], result);
    free(fences);
    return result;
}

static uint64_t patience(void)
{
    return streams_wait_for_host_unlocked() ? 50 * MILLISECONDS : 10 * SECONDS;
}

/* Returns a stream that had not finished in time, or NULL. */
static struct stream *await_streams(struct context *context, uint64_t limit)
{
    uint64_t deadline = clock_now() + limit;
    struct stream *late = NULL;
    for (uint32_t i = 0; i < context->stream_count && context_alive(context); i++) {
        struct stream *stream = context->streams[i];
        stream_lock(stream);
        state_lock();
        bool open = canaries_due(stream) || stream_has_open_fence(stream);
        struct fence fence = {stream, stream->issued};
        state_unlock();
        struct fence flushed = open ? canaries_flush(stream, 0) : fence;
        stream_unlock(stream);

        fence = flushed.stream ? flushed : fence;
        uint64_t now = clock_now();
        sync_after_wait(fence, fence_await(fence, deadline - least(deadline, now)));
        late = fence_passed(fence) ? late : stream;
    }
    return late;
}

CUresult sync_briefly(struct context *context)
{
    await_streams(context, patience());
    return context->error;
}

bool sync_drain(struct context *context)
{
    bool host_wait = streams_wait_for_host_unlocked();
    struct stream *late = host_wait ? NULL : await_streams(context, 2 * SECONDS);
    if (late)
        stream_add_host_wait_unlocked(late);
    return !host_wait && !late && !context->error;
}

struct fence sync_queue_overdue(struct context *context)
{
    state_lock();
    bool due = canaries_overdue(context);
    state_unlock();
    struct stream *stream = due ? stream_own(context) : NULL;
    if (!stream)
        return (struct fence){0};
    stream_lock(stream);
    state_lock();
    canaries_request_overdue(stream);
    bool requested = canaries_due(stream) > 0;
    state_unlock();
    struct fence fence = requested ? canaries_flush(stream, 0) : (struct fence){0};
    stream_unlock(stream);
    return fence;
}

/* The janitor takes overdue blocks too, and does not wait for their checks. */
static void await_own_stream(struct context *context)
{
    struct stream *stream = context->own_stream;
    if (!stream)
        return;
    stream_lock(stream);
    struct fence fence = {stream, stream->issued};
    stream_unlock(stream);
    fault_filter_wait(fence_await(fence, patience()), fence);
}

void sync_check_freed(struct context *context)
{
    /* A block that cannot be checked stays overdue, so there are only as many rounds as help. */
    for (uint64_t before = UINT64_MAX, left;; before = left) {
        state_lock();
        left = canaries_take_over_freed(context->device);
        state_unlock();
        struct fence fence = left < before ? sync_queue_overdue(context) : (struct fence){0};
        if (!fence.stream)
            break;
        if (fault_filter_wait(fence_await(fence, patience()), fence))
            return;
    }
    await_own_stream(context);
}

void sync_check(struct context *context, struct allocation *allocation)
{
    if (!allocation)
        sync_check_freed(context);
    state_lock();
    bool due =
        allocation ? canaries_may_be_damaged(allocation) : allocation_count(context->device) > 0;
    state_unlock();
    struct stream *stream = due ? stream_own(context) : NULL;
    if (!stream)
        return;

    stream_lock(stream);
    state_lock();
    if (allocation)
        canaries_request(stream, allocation);
    state_unlock();
    struct fence fence = canaries_flush(stream, allocation ? 0 : UINT64_MAX);
    stream_unlock(stream);
    fault_filter_wait(fence_await(fence, patience()), fence);
}

/* A marker is taken and never queued, as an idle stream is past it. After a fault, a stream looks
 * idle while the core dump is being written. */
static void confirm_if_idle(struct stream *stream)
{
    if (!stream_try_lock(stream))
        return;
    if (stream_usable(stream) && stream_ask_driver(stream) == CUDA_SUCCESS && !queue_has_fault() &&
        !dump_exists()) {
        state_lock();
        stream_confirm(stream, fence_without_marker(stream).marker);
        state_unlock();
    }
    stream_unlock(stream);
}

void sync_idle_streams(struct context *context)
{
    for (uint32_t i = 0; state.pools_split && i < context->stream_count; i++) {
        state_lock();
        bool holds_up = busy_holds_up_frees(context->streams[i]);
        state_unlock();
        if (holds_up)
            confirm_if_idle(context->streams[i]);
    }
}

void sync_add_host_wait(CUstream cu_stream, bool per_thread)
{
    struct stream *stream = stream_get(cu_stream, per_thread);
    if (stream)
        stream_add_host_wait_unlocked(stream);
}
