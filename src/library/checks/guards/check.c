/* Guard pages: sees to it that a freed address is unmapped before a kernel can use it. */
#include "checks/check.h"

#include "base/platform.h"
#include "base/state.h"
#include "evidence/await.h"
#include "heap/canaries.h"
#include "heap/reclaim.h"
#include "model/busy.h"

#include <string.h>

enum { STALE_TRIALS = 8 };

/* For a free, while some work may be waiting for the host. That work is seldom ahead of it. */
#define HOST_WAIT_PATIENCE (200 * MILLISECONDS)

/* Whether the buffer is an argument in its own right, and not just a word inside a struct. */
static bool passed_directly(const struct operation *launch, const struct allocation *buffer)
{
    for (uint32_t i = 0; i < launch->kernel->parameter_count; i++) {
        struct record_parameter place = launch->kernel->parameters[i];
        uint64_t value = 0;
        if (place.size == sizeof value)
            memcpy(&value, launch->arguments + place.offset, sizeof value);
        if (allocation_contains(buffer, value))
            return true;
    }
    return false;
}

/* A freed buffer that is still mapped would let a stale pointer through. Correct programs pass such
 * pointers too, in unused fields, so a kernel that keeps doing so without a fault is tested less
 * and less. Returns whether it is worth waiting for `*fence`, after which they can be unmapped. */
static bool unmap_stale_buffers_later(const struct operation *launch, struct fence *fence)
{
    bool stale = false, direct = false;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const struct allocation *buffer = launch->buffers[i];
        if (allocation_live(buffer) || !reclaim_is_still_mapped(buffer) ||
            buffer->facts.protection != PROTECTION_GUARD)
            continue;
        if (!stale) {
            uint64_t trials = ++launch->kernel->stale_launches;
            if (trials > STALE_TRIALS && (trials & (trials - 1)))
                return false;
        }
        struct fence freed = reclaim_unmap_soon(buffer);
        if (!stale || (!fence_passed(freed) &&
                       (fence->stream != freed.stream || fence->marker < freed.marker)))
            *fence = freed;
        stale = true;
        direct |= passed_directly(launch, buffer);
    }
    return direct;
}

/* A buffer that has moved to another stream gets its canaries only once the stream that it came
 * from is known to have finished with the block's previous tenant. */
static struct fence bar_to_arming(const struct operation *launch, const struct stream *stream)
{
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        struct fence bar = canaries_held_up_by(launch->buffers[i], stream);
        if (bar.stream && allocation_live(launch->buffers[i]))
            return bar;
    }
    return (struct fence){0};
}

/* Returns whether the fence has passed. */
static bool mark_and_wait(struct fence fence)
{
    if (fence_passed(fence))
        return true;
    /* A stream that has been destroyed, or is another thread's, may have its marker already. */
    bool marked = canaries_flush(fence.stream, 0).stream || fence.marker <= fence.stream->issued;
    bool blocked;
    if (marked && streams_wait_for_host())
        fence_await(fence, HOST_WAIT_PATIENCE);
    else if (marked)
        await_launch(fence, &blocked);
    return fence_passed(fence);
}

/* Only for the work that they have now, since other threads can keep them busy for ever. */
static void wait_for_other_streams(const struct stream *stream)
{
    uint64_t serial = busy_count_free();
    struct fence other;
    while ((other = busy_holding_up(stream, serial)).stream && mark_and_wait(other))
        continue;
}

/* Unmaps the freed buffers that are due, waiting for them if `insist` or in sync mode. */
static void unmap_freed(struct fence fence, bool insist)
{
    bool wait = insist || ((settings.mode == MODE_SYNC || settings.unmap == UNMAP_PROMPT) &&
                           !streams_wait_for_host());
    if (wait && mark_and_wait(fence) && fence.stream && state.pools_split)
        wait_for_other_streams(fence.stream);
    if (fence_passed(fence))
        reclaim_unmap(insist || wait);
}

static void unmap_for_launch(struct work *work)
{
    struct fence freed = reclaim_unmap_fence();
    bool insist = unmap_stale_buffers_later(work->operation, &freed);
    struct fence bar = settings.mode == MODE_SYNC ? bar_to_arming(work->operation, work->stream)
                                                  : (struct fence){0};
    if (bar.stream)
        unmap_freed(bar, false);
    if (freed.stream)
        unmap_freed(freed, insist);
}

/* A freed buffer that a graph holds is unmapped as soon as it can be. */
static void unmap_for_graph(struct work *work)
{
    struct fence to_unmap = reclaim_unmap_fence();
    bool stale = false;
    for (uint32_t i = 0; work->changed && i < work->replay->node_count; i++) {
        const struct operation *node = &work->replay->nodes[i].launch;
        for (uint32_t k = 0; k < node->buffer_count; k++) {
            if (!reclaim_is_still_mapped(node->buffers[k]))
                continue;
            struct fence freed = reclaim_unmap_soon(node->buffers[k]);
            to_unmap = stale && fence_passed(freed) ? to_unmap : freed;
            stale = true;
        }
    }
    if (stale || to_unmap.stream)
        unmap_freed(to_unmap, stale);
}

const struct check guards_check = {
    .steps = {{ON(LAUNCH), DESCRIBED, unmap_for_launch}, {ON(GRAPH), DESCRIBED, unmap_for_graph}},
};
