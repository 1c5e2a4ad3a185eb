/* What gpuguard does when the program waits for the device, or has finished with it. */
#include "launch/settle.h"

#include "driver/platform.h"
#include "fault/dump.h"
#include "fault/fault.h"
#include "fault/queue.h"
#include "heap/busy.h"
#include "heap/canaries.h"
#include "heap/heap.h"
#include "journal/journal.h"

#include <stdlib.h>
#include <utlist.h>

/* If nothing is due, the marker is taken and never queued: the program's wait stands in for it. */
struct fence settle_before_wait(struct lane *lane)
{
    if (!lane)
        return (struct fence){0};
    pthread_mutex_lock(&lane->order);
    state_lock();
    bool due = lane->window_size > 0;
    state_unlock();
    struct fence fence = due ? canaries_flush(lane, 0) : (struct fence){0};
    if (!fence.lane) {
        state_lock();
        fence = (struct fence){lane, lane->issued += lane->wanted > lane->issued};
        state_unlock();
    }
    state_lock();
    lane->program_waited = fence.marker;
    state_unlock();
    pthread_mutex_unlock(&lane->order);
    return fence;
}

CUresult settle_after_wait(struct fence fence, CUresult result)
{
    result = fault_filter_wait(result, fence);
    if (result == CUDA_SUCCESS) {
        state_lock();
        arena_collect();
        state_unlock();
    }
    return result;
}

CUresult settle_synchronize(CUcontext handle)
{
    CUresult result = driver.cuCtxPushCurrent_v2(handle);
    if (result == CUDA_SUCCESS) {
        result = driver.cuCtxSynchronize();
        driver.cuCtxPopCurrent_v2(&handle);
    }
    return result;
}

CUresult settle_context(struct context *context, CUresult (*wait)(CUcontext handle))
{
    uint32_t count = context->lane_count;
    struct fence *fences = journal_calloc(count, sizeof *fences);
    for (uint32_t i = 0; i < count; i++)
        fences[i] = settle_before_wait(context->lanes[i]);
    CUresult result = fault_filter(wait(context->handle));
    for (uint32_t i = 0; i < count && result == CUDA_SUCCESS; i++)
        lane_confirm(fences[i].lane, fences[i].marker);
    if (count)
        result = settle_after_wait(fences[0], result);
    free(fences);
    return result;
}

static uint64_t patience(void)
{
    state_lock();
    bool hazard = lanes_have_hazard();
    state_unlock();
    return hazard ? 50 * MILLISECONDS : 10 * SECONDS;
}

CUresult settle_briefly(struct context *context)
{
    uint64_t deadline = clock_now() + patience();
    for (uint32_t i = 0; i < context->lane_count && context_alive(context); i++) {
        struct lane *lane = context->lanes[i];
        pthread_mutex_lock(&lane->order);
        state_lock();
        bool open = lane->window_size ||
                    !fence_passed((struct fence){lane, most(lane->wanted, lane->issued)});
        struct fence fence = {lane, lane->issued};
        state_unlock();
        struct fence flushed = open ? canaries_flush(lane, 0) : fence;
        pthread_mutex_unlock(&lane->order);

        fence = flushed.lane ? flushed : fence;
        uint64_t now = clock_now();
        settle_after_wait(fence, fence_await(fence, deadline - least(deadline, now)));
    }
    return context->error;
}

/* The host and other processes need no launch of ours to do damage. */
static bool may_be_damaged(const struct block *block)
{
    return block && (block->layout.front || block->layout.back) &&
           (block->clean != state.clock || block->kind == BLOCK_PINNED || block->exported);
}

struct fence settle_queue_overdue(struct context *context)
{
    state_lock();
    bool due = canaries_overdue(context);
    state_unlock();
    struct lane *lane = due ? lane_own(context) : NULL;
    if (!lane)
        return (struct fence){0};
    pthread_mutex_lock(&lane->order);
    state_lock();
    canaries_request_overdue(lane);
    bool requested = lane->window_size > 0;
    state_unlock();
    struct fence fence = requested ? canaries_flush(lane, 0) : (struct fence){0};
    pthread_mutex_unlock(&lane->order);
    return fence;
}

/* The janitor takes overdue blocks too, and does not wait for their checks. */
static void await_own_stream(struct context *context)
{
    struct lane *lane = context->own_lane;
    if (!lane)
        return;
    pthread_mutex_lock(&lane->order);
    struct fence fence = {lane, lane->issued};
    pthread_mutex_unlock(&lane->order);
    fault_filter_wait(fence_await(fence, patience()), fence);
}

void settle_check_freed(struct context *context)
{
    state_lock();
    struct block *block;
    DL_FOREACH (context->device->cached, block)
        block_set_overdue(block);
    state_unlock();
    /* A block that cannot be checked stays overdue, so there are only as many rounds as help. */
    for (uint64_t before = UINT64_MAX, left;; before = left) {
        state_lock();
        DL_COUNT2(context->device->overdue, block, left, overdue_next);
        state_unlock();
        struct fence fence = left < before ? settle_queue_overdue(context) : (struct fence){0};
        if (!fence.lane)
            break;
        if (fault_filter_wait(fence_await(fence, patience()), fence))
            return;
    }
    await_own_stream(context);
}

void settle_check(struct context *context, struct allocation *allocation)
{
    if (!allocation)
        settle_check_freed(context);
    state_lock();
    bool due = allocation ? may_be_damaged(allocation->block) : context->device->live != NULL;
    state_unlock();
    struct lane *lane = due ? lane_own(context) : NULL;
    if (!lane)
        return;

    pthread_mutex_lock(&lane->order);
    state_lock();
    if (allocation)
        canaries_request(lane, allocation);
    state_unlock();
    struct fence fence = canaries_flush(lane, allocation ? 0 : UINT64_MAX);
    pthread_mutex_unlock(&lane->order);
    fault_filter_wait(fence_await(fence, patience()), fence);
}

/* A marker is taken and never queued, as an idle stream is past it. After a fault, a stream looks
 * idle while the core dump is being written. */
static void confirm_if_idle(struct lane *lane)
{
    if (pthread_mutex_trylock(&lane->order) != 0)
        return;
    if (lane_usable(lane) && lane_ask_driver(lane) == CUDA_SUCCESS && !queue_has_fault() &&
        !dump_exists()) {
        state_lock();
        lane->issued += lane->wanted > lane->issued;
        lane_confirm(lane, lane->issued);
        state_unlock();
    }
    pthread_mutex_unlock(&lane->order);
}

void settle_idle_streams(struct context *context)
{
    for (uint32_t i = 0; state.pools_split && i < context->lane_count; i++) {
        state_lock();
        bool holds_up = busy_holds_up_frees(context->lanes[i]);
        state_unlock();
        if (holds_up)
            confirm_if_idle(context->lanes[i]);
    }
}

void settle_add_hazard(CUstream stream, bool per_thread)
{
    struct lane *lane = lane_get(stream, per_thread);
    if (!lane)
        return;
    pthread_mutex_lock(&lane->order);
    if (lane_usable(lane))
        lane_add_hazard(lane);
    pthread_mutex_unlock(&lane->order);
}
