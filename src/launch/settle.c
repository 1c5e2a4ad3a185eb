/* What gpuguard does when the program waits for the device, or has finished with it. */
#include "launch/settle.h"

#include "driver/platform.h"
#include "fault/fault.h"
#include "heap/canaries.h"
#include "heap/heap.h"
#include "journal/journal.h"

#include <stdlib.h>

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

void settle_check(struct context *context, struct allocation *allocation)
{
    state_lock();
    const struct block *block = allocation ? allocation->block : NULL;
    bool due = allocation ? block && (block->layout.front || block->layout.back) &&
                                block->clean != state.clock
                          : state.clock > 0;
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
