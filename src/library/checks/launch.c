/* What happens around a kernel launch, whichever watcher saw it. */
#include "checks/launch.h"

#include "base/platform.h"
#include "checks/capture.h"
#include "checks/memory.h"
#include "checks/thorough.h"
#include "checks/unseen.h"
#include "evidence/damage.h"
#include "evidence/dump.h"
#include "evidence/fault.h"
#include "heap/canaries.h"
#include "model/busy.h"
#include "record/journal.h"
#include "stacks/stacks.h"

#include <string.h>

enum {
    BATCH_LAUNCHES = 24, /* fast mode checks at least this often */
    NOVEL_LAUNCHES = 2,  /* a launch is checked at once until it has been seen this often */
    HABIT_SLOTS = 1 << 16,
    SWEEP_LIMIT = 512, /* live buffers up to which a check may cover them all */
    ROTATION_STEP = 4,
    CHECK_BUFFERS = 32, /* what one check of the allowance buys, and what sync mode fills up to */
    STALE_TRIALS = 8,
};

/* A canary launch costs the host about 5 microseconds, so these come to under 1% of its time. */
static struct allowance spare_checks = {.burst = 4096, .interval = 2 * MILLISECONDS};

/* Each time a wait is given up the next is shorter, so that a program loses a few seconds in all.
 */
static _Atomic uint64_t patience = 2 * SECONDS;
#define LEAST_PATIENCE (20 * MILLISECONDS)

bool launch_can_spare(uint64_t checks)
{
    return allowance_take(&spare_checks, checks);
}

/* Whether the buffer is an argument in its own right, and not just a word inside a struct. */
static bool passed_directly(const struct launch *launch, const struct allocation *buffer)
{
    for (uint32_t i = 0; i < launch->kernel->parameter_count; i++) {
        struct record_parameter place = launch->kernel->parameters[i];
        uint64_t value = 0;
        if (place.size == sizeof value)
            memcpy(&value, launch->arguments + place.offset, sizeof value);
        if (allocation_holds(buffer, value))
            return true;
    }
    return false;
}

/* A freed buffer that is still mapped would let a stale pointer through. Correct programs pass such
 * pointers too, in unused fields, so a kernel that keeps doing so without a fault is tested less
 * and less. Returns whether it is worth waiting for `*fence`, after which they can be unmapped. */
static bool unmap_stale_buffers_later(const struct launch *launch, struct fence *fence)
{
    bool stale = false, direct = false;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const struct allocation *buffer = launch->buffers[i];
        struct slot *slot = buffer->slot;
        if (allocation_live(buffer) || !slot || !slot->mapped ||
            buffer->facts.protection != PROTECTION_GUARD)
            continue;
        if (!stale) {
            uint64_t trials = ++launch->kernel->stale_launches;
            if (trials > STALE_TRIALS && (trials & (trials - 1)))
                return false;
        }
        block_unmap_view_later(slot);
        if (!stale || (!fence_passed(slot->freed) &&
                       (fence->stream != slot->freed.stream || fence->marker < slot->freed.marker)))
            *fence = slot->freed;
        stale = true;
        direct |= passed_directly(launch, buffer);
    }
    return direct;
}

/* A buffer that has moved to another stream gets its canaries only once the stream that it came
 * from is known to have finished with the block's previous tenant. */
static struct fence bar_to_arming(const struct launch *launch, const struct stream *stream)
{
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const struct block *block = launch->buffers[i]->block;
        if (block && !block->armed && allocation_live(launch->buffers[i]) &&
            !block_vacated_for(block, stream))
            return block->freed;
    }
    return (struct fence){0};
}

/* Returns whether the fence has passed. */
static bool mark_and_wait(struct fence fence)
{
    if (fence_passed(fence))
        return true;
    stream_lock(fence.stream);
    bool marked = canaries_flush(fence.stream, 0).stream != NULL;
    stream_unlock(fence.stream);
    bool blocked;
    if (marked)
        launch_wait(fence, &blocked);
    return fence_passed(fence);
}

/* Other threads can keep streams busy for ever, so there are only as many waits as streams. */
static void wait_for_other_streams(const struct stream *stream)
{
    for (uint32_t waits = stream->context->stream_count; waits; waits--) {
        state_lock();
        struct fence other = busy_other(stream);
        state_unlock();
        if (!other.stream || !mark_and_wait(other))
            return;
    }
}

void launch_unmap_freed(struct fence fence, bool insist)
{
    state_lock();
    bool wait = (insist || settings.mode == MODE_SYNC || settings.unmap == UNMAP_PROMPT) &&
                !streams_wait_for_host();
    state_unlock();
    if (wait && mark_and_wait(fence) && fence.stream && state.pools_split)
        wait_for_other_streams(fence.stream);
    if (fence_passed(fence)) {
        state_lock();
        arena_collect();
        state_unlock();
    }
}

/* A bug that depends only on the kernel, its shape, its scalars and the sizes of its buffers shows
 * the first time that they come together. */
static bool is_novel(const struct launch *launch)
{
    static struct {
        uint16_t tag;
        uint8_t seen;
    } habits[HABIT_SLOTS];

    uint64_t hash = hash_mix((uintptr_t)launch->kernel, launch->stack);
    for (int i = 0; i < 3; i++)
        hash = hash_mix(hash, (uint64_t)launch->grid[i] << 32 | launch->block[i]);
    for (uint32_t i = 0; i < launch->buffer_count && i < LAUNCH_FIRST_BUFFERS; i++)
        hash = hash_mix(hash, launch->buffers[i]->facts.size);
    for (uint32_t i = 0; i < launch->kernel->parameter_count; i++) {
        struct record_parameter place = launch->kernel->parameters[i];
        uint64_t value = 0;
        if (place.size == 4 || place.size == 8)
            memcpy(&value, launch->arguments + place.offset, place.size);
        /* Only what could be a count or an index: pointers and most floats change all the time. */
        if (value < (UINT64_C(1) << 29))
            hash = hash_mix(hash, value);
    }

    __typeof__(*habits) *habit = &habits[hash % HABIT_SLOTS];
    if (habit->tag != (uint16_t)(hash >> 48))
        *habit = (__typeof__(*habits)){(uint16_t)(hash >> 48), 0};
    if (habit->seen == NOVEL_LAUNCHES)
        return false;
    habit->seen++;
    return true;
}

/* Takes the state lock and keeps it. */
static void prepare_canaries(struct stream *stream, const struct launch *launch)
{
    uint64_t count =
        least(launch->buffer_count, launch->checked_at_once ? UINT64_MAX : LAUNCH_FIRST_BUFFERS);
    for (int pass = 0;; pass++) {
        state_lock();
        for (uint32_t i = 0; i < count; i++) {
            if (allocation_live(launch->buffers[i]))
                canaries_request_argument(stream, launch->buffers[i]);
        }
        if (pass == 1 || !stream->context->device->unarmed)
            return;
        state_unlock();
        canaries_arm(stream);
    }
}

void launch_begin(struct launch_watch *watch, const struct launch_call *call, CUstream cu_stream,
                  bool per_thread)
{
    *watch = (struct launch_watch){0};
    struct stream *stream = call->function ? stream_get(cu_stream, per_thread) : NULL;
    if (!stream || !context_alive(stream->context))
        return;
    struct kernel *kernel = kernel_get(call->function);
    bool capturing = state.captures && !stream_usable(stream);
    bool patched =
        settings.thorough && thorough_prepare_launch(call, kernel, stream->context, capturing);
    if (capturing) {
        watch->capturing = stream;
        return;
    }

    uint32_t stack = stacks_capture_launch(kernel);
    struct launch launch;
    uint64_t space[history_words(kernel)];
    state_lock();
    history_describe(&launch, call, kernel, space);
    launch.stack = stack;
    launch.checked_at_once = kernel->selected && (settings.mode == MODE_SYNC || is_novel(&launch) ||
                                                  kernel->suspect || launch_can_spare(1));
    struct fence freed = arena_unmap_fence();
    bool insist = unmap_stale_buffers_later(&launch, &freed);
    struct fence bar =
        settings.mode == MODE_SYNC ? bar_to_arming(&launch, stream) : (struct fence){0};
    state_unlock();
    if (bar.stream)
        launch_unmap_freed(bar, false);
    if (freed.stream)
        launch_unmap_freed(freed, insist);

    stream_lock(stream);
    if (patched)
        thorough_update_table(stream);
    prepare_canaries(stream, &launch);
    journal_header->launches++;
    history_add(&launch, stream);
    unseen_note_kernel(&launch, stream);
    if (memory_has_deferred_frees())
        unseen_note_deferred_free();
    *watch = (struct launch_watch){
        .stream = stream, .kernel = kernel, .id = launch.id, .check_now = launch.checked_at_once};
    watch->due = watch->check_now || stream->unchecked >= BATCH_LAUNCHES ||
                 stream->window_size >= CANARY_TASKS - LAUNCH_FIRST_BUFFERS;
    watch->others = watch->due ? launch_sweep_size(stream, watch->check_now) : 0;
    state_unlock();
}

uint64_t launch_sweep_size(const struct stream *stream, bool thoroughly)
{
    uint64_t live = stream->context->device->live_count;
    if (thoroughly && live <= SWEEP_LIMIT && launch_can_spare(live / CHECK_BUFFERS))
        return live;
    if (thoroughly && settings.mode == MODE_SYNC)
        return CHECK_BUFFERS - least(stream->window_size, CHECK_BUFFERS);
    return least(CANARY_TASKS - least(stream->window_size, CANARY_TASKS), ROTATION_STEP);
}

CUresult launch_wait(struct fence fence, bool *blocked)
{
    state_lock();
    bool host_wait = streams_wait_for_host();
    state_unlock();
    *blocked = false;
    if (host_wait || !fence.stream)
        return fault_filter_wait(CUDA_SUCCESS, (struct fence){0});

    CUresult result = fence_await(fence, patience);
    result = fault_filter_wait(result, fence);
    if (result == CUDA_ERROR_NOT_READY) {
        *blocked = true;
        patience = most(patience / 2, LEAST_PATIENCE);
        stream_lock(fence.stream);
        if (stream_usable(fence.stream))
            stream_add_host_wait(fence.stream);
        stream_unlock(fence.stream);
    }
    return driver_error_is_fatal(result) ? result : CUDA_SUCCESS;
}

/* With no core dump to name the kernel that died, each launch needs a marker of its own. */
static struct fence follow(struct stream *stream, const struct launch_watch *watch)
{
    struct fence fence = watch->due ? canaries_flush(stream, watch->others) : (struct fence){0};
    if (watch->kernel->may_block)
        stream_add_host_wait(stream);
    else if (!watch->due && (dump_state() != DUMP_ARMED || stream_marks_own_work(stream)))
        stream_mark(stream);
    return fence;
}

CUresult launch_end(struct launch_watch *watch, CUresult result)
{
    if (watch->capturing && result == CUDA_SUCCESS)
        capture_note_last_node(watch->capturing);
    struct stream *stream = watch->stream;
    if (!stream)
        return fault_filter(result);
    watch->stream = NULL;

    struct fence fence = {0};
    if (result == CUDA_SUCCESS) {
        fence = follow(stream, watch);
    } else {
        state_lock();
        history_void(watch->id);
        state_unlock();
    }
    stream_unlock(stream);

    if (result != CUDA_SUCCESS)
        return fault_filter(result);
    if (settings.mode == MODE_FAST || !watch->check_now) {
        damage_collect(stream->context);
        return result;
    }
    bool blocked;
    result = launch_wait(fence, &blocked);
    if (blocked) {
        watch->kernel->may_block = true;
        journal_note("Some kernels ran long or waited for the host, so sync mode stopped waiting "
                     "for them. They are still checked, but an error can reach the program later.");
    }
    return result;
}
