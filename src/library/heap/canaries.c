/* Decides which canaries the device writes and checks, and when. */
#include "heap/canaries.h"

#include "base/state.h"
#include "heap/private/block.h"
#include "heap/private/cache.h"
#include "heap/private/mapper.h"
#include "model/busy.h"
#include "model/log.h"

#include <utlist.h>

/* How many blocks that are not yet free for this stream a launch looks at. */
enum { SKIP_LIMIT = 64 };

/* The latest launch that can have damaged a canary unseen, and each stream's latest. */
static uint64_t exposed_at;
static struct fence_set exposing;

/* Canaries that a checked launch was seen to write. A later tenant may find them still damaged. */
static LARGE_TABLE struct overrun {
    uint32_t pattern; /* as in `struct allocation` */
    uint64_t owner, until;
} overruns[CANARY_DAMAGES];

static bool visible_in(const struct block *block, const struct context *context)
{
    if (block->kind == BLOCK_PINNED)
        return true;
    if (block->context)
        return block->context == context;
    return block->device == context->device;
}

static bool visible_from(const struct block *block, const struct stream *stream)
{
    return visible_in(block, stream->context);
}

static bool add_user(struct block *block, struct fence launch)
{
    bool added = fence_set_add(&block->checks, launch);
    for (size_t i = 0; block->kind == BLOCK_DECLARED && i < FENCE_SET_SIZE; i++) {
        if (block->checks.fences[i].stream == launch.stream)
            block->checks_after[i] = log_newest_serial();
    }
    return added;
}

/* A red zone is written once, as it is declared, so no other stream can write it for itself. */
static bool declared_before(const struct block *block, const struct stream *stream)
{
    return block->kind == BLOCK_DECLARED && block->arming.fences[0].stream &&
           fence_runs_before(block->arming.fences[0], block->armed_after, stream);
}

static bool armed_for(struct block *block, const struct stream *stream)
{
    bool here = false;
    for (size_t i = 0; !block->armed && i < FENCE_SET_SIZE; i++) {
        struct fence fence = block->arming.fences[i];
        block->armed = fence.stream && fence_passed(fence);
        here |= fence.stream == stream;
    }
    return block->armed || here || declared_before(block, stream);
}

bool canaries_ready(const struct stream *stream, const struct allocation *allocation)
{
    struct block *block = allocation->block;
    return block && layout_has_canaries(&block->layout) && !stream->context->no_canaries &&
           visible_from(block, stream) && armed_for(block, stream);
}

static struct canary_task task_for(const struct block *block, const struct layout *layout)
{
    return (struct canary_task){
        .address =
            (block->inner + layout->offset) | (block->kind == BLOCK_DECLARED ? CANARY_BORROWED : 0),
        .size = layout->size,
        .pattern = block->pattern,
        .front = layout->front,
        .back = layout->back,
    };
}

struct canary_task canaries_task(const struct allocation *allocation, uint64_t since)
{
    struct canary_task task = task_for(allocation->block, &allocation->block->layout);
    task.owner = (uintptr_t)allocation;
    task.since = (uint32_t)since;
    return task;
}

bool canaries_claim(struct allocation *allocation, struct fence fence)
{
    if (!canaries_ready(fence.stream, allocation) || !add_user(allocation->block, fence))
        return false;
    allocation->block->user = fence;
    return true;
}

void canaries_note_overrun(struct allocation *allocation)
{
    const struct record_allocation *facts = &allocation->facts;
    allocation->overrun_seen = state.clock;
    if (allocation->pattern)
        overruns[allocation->pattern % LENGTH(overruns)] =
            (struct overrun){allocation->pattern, facts->id,
                             allocation_live(allocation) ? state.clock : facts->died};
}

bool canaries_damage_was_seen(const struct allocation *allocation, uint32_t since)
{
    const struct overrun *earlier = &overruns[allocation->pattern % LENGTH(overruns)];
    return (uint32_t)allocation->overrun_seen > since ||
           (since && earlier->pattern == allocation->pattern &&
            earlier->owner < allocation->facts.id && (uint32_t)earlier->until > since);
}

/* The host and other processes need no launch of ours to do damage. */
bool canaries_may_be_damaged(const struct allocation *allocation)
{
    const struct block *block = allocation->block;
    return block && layout_has_canaries(&block->layout) &&
           (most(block->clean, allocation->facts.born) < exposed_at ||
            block->kind == BLOCK_PINNED || block->exported);
}

/* An unfinished kernel of another stream can be handed any new buffer, and a launch on another
 * device cannot write this one's canaries. */
bool canaries_can_wait(const struct stream *stream)
{
    return fence_set_precedes(&exposing, stream) && !stream->context->device->peers &&
           !mapper_has_peers();
}

bool canaries_need_arming(const struct device *device)
{
    return block_first_unarmed(device) != NULL;
}

struct fence canaries_held_up_by(const struct allocation *allocation, const struct stream *stream)
{
    const struct block *block = allocation->block;
    bool held_up = block && !block->armed && !block_vacated_for(block, stream);
    return held_up ? block->freed : (struct fence){0};
}

void canaries_count_launch(struct stream *stream, bool covered)
{
    if (!covered || !canaries_can_wait(stream))
        exposed_at = state.clock;
    stream->window.covered += covered;
    if (covered)
        return;
    fence_set_add(&exposing, (struct fence){stream, stream->last_launch});
    if (stream->window.unchecked++ == 0)
        stream->window.first_unchecked = state.clock;
}

void canaries_request(struct stream *stream, struct allocation *allocation)
{
    struct block *block = allocation->block;
    if (block && layout_has_canaries(&block->layout) && block->due_on != stream &&
        stream->window.size < STREAM_WINDOW) {
        block->due_on = stream;
        stream->window.buffers[stream->window.size++] = allocation;
    }
}

void canaries_request_last(struct stream *stream, struct allocation *allocation)
{
    struct block *block = allocation->block;
    block->was_exposed = allocation->facts.born < exposed_at;
    if (!block->armed && !block->arming.fences[0].stream) {
        block_cancel_arming(block);
        block->painted = (struct layout){0};
        return;
    }
    /* The check is also what writes the next tenant's canaries. A small block has time for it. */
    bool worth_repainting = stream && block->varies && block->layout.bytes <= 2 * GPU_PAGE &&
                            block->was_exposed && layout_has_canaries(&block->layout);
    if (!worth_repainting && !canaries_may_be_damaged(allocation))
        return;
    block->owes_check = true;
    if (stream)
        canaries_request(stream, allocation);
    if (!stream || block->due_on != stream)
        block_set_overdue(block);
}

uint64_t canaries_take_over_freed(const struct device *device)
{
    cache_set_overdue(device);
    uint64_t count;
    const struct block *block;
    DL_COUNT2(block_first_overdue(device), block, count, overdue_next);
    return count;
}

static bool can_ever_be_checked(const struct block *block)
{
    for (const struct context *context = contexts; context; context = context->next) {
        if (context_checked(context) && !context->no_canaries && visible_in(block, context))
            return true;
    }
    return false;
}

bool canaries_overdue(const struct context *context)
{
    bool ready = false;
    struct block *block, *next;
    DL_FOREACH_SAFE2 (block_first_overdue(context->device), block, next, overdue_next) {
        if (can_ever_be_checked(block))
            ready |= visible_in(block, context) && block_vacated_for(block, NULL);
        else
            block_set_checked(block);
    }
    return ready;
}

void canaries_request_overdue(struct stream *stream)
{
    struct block *block;
    DL_FOREACH2 (block_first_overdue(stream->context->device), block, overdue_next) {
        if (block_vacated_for(block, NULL) && fence_set_precedes(&block->checks, stream))
            canaries_request(stream, block->tenant);
    }
}

/* If another stream is still about to write the canaries, this one writes them too. */
void canaries_request_argument(struct stream *stream, struct allocation *allocation)
{
    struct block *block = allocation->block;
    if (block)
        block->user = fence_next(stream);
    if (!block || !layout_has_canaries(&block->layout))
        return;
    if (!armed_for(block, stream) && block->kind != BLOCK_DECLARED && visible_from(block, stream))
        block_request_arming(block);
    canaries_request(stream, allocation);
}

/* The launch may write over canaries that are there for the next tenant, or read what they would
 * replace. So the block gets no more of them, and is armed afresh. */
void canaries_note_freed_argument(const struct allocation *allocation)
{
    struct block *block = allocation->block;
    if (!block)
        return;
    block->used_after_free = true;
    if (!layout_same_place(&block->painted, &block->layout))
        block->painted = (struct layout){0};
}

/* The previous tenant's work and checks come first, unless the canaries stay where they were. */
static bool may_arm(const struct block *block, const struct stream *stream)
{
    bool begun = block->arming.fences[0].stream != NULL;
    return block->tenant && visible_from(block, stream) && block_vacated_for(block, stream) &&
           (begun || fence_set_precedes(&block->checks, stream));
}

static void gather_unarmed(struct stream *stream, struct canary_launch *launch)
{
    int skipped = 0;
    struct fence fence = {stream, stream->issued + 1};
    struct block *block, *next;
    DL_FOREACH_SAFE2 (block_first_unarmed(stream->context->device), block, next, unarmed_next) {
        if (launch->count == CANARY_TASKS || skipped == SKIP_LIMIT)
            break;
        if (!may_arm(block, stream) || !add_user(block, fence)) {
            skipped++;
            continue;
        }
        fence_set_add(&block->arming, fence);
        block->armed_after = log_newest_serial();
        block_cancel_arming(block);
        launch->tasks[launch->count] = canaries_task(block->tenant, block->arming_number);
        launch->tasks[launch->count++].address |= CANARY_ARM;
    }
}

static void submit(struct stream *stream, struct canary_launch *launch)
{
    launch->marker = ++stream->issued;
    stream->window.queueing = true;
    stream_submit(stream, launch);
    stream->window.queueing = false;
}

void canaries_arm(struct stream *stream)
{
    LOCK_HOLD(&stream->lock);
    if (!stream_usable(stream))
        return;
    struct canary_launch launch;
    do {
        launch.count = 0;
        gather_unarmed(stream, &launch);
        if (launch.count)
            submit(stream, &launch);
    } while (launch.count == CANARY_TASKS);
}

struct flush {
    struct stream *stream;
    uint64_t serial;
    uint64_t others;
    struct canary_launch launch;
};

/* After a freed block's last check, the same launch writes the canaries that its next tenant is
 * likely to need. They lie in what was the buffer, which no other stream may still be reading. */
static void repaint(struct flush *flush, struct block *block)
{
    if (block->used_after_free || (!block->wanted.size && !block->varies))
        return;
    struct layout next = block->wanted.size ? block->wanted : layout_for_neighbours(block->layout);
    block->wanted.size = 0;
    if (layout_covers(&block->painted, &next) || !block_is_ours(block) || block->exported ||
        !busy_others_passed(block->freed, block->free_serial))
        return;
    struct stream *stream = flush->stream;
    block_cancel_arming(block);
    block_renumber_arming(block);
    block->painted = next;
    block->armed = false;
    block->arming = (struct fence_set){{{stream, stream->issued + 1}}};
    struct canary_task *task = &flush->launch.tasks[flush->launch.count++];
    *task = task_for(block, &next);
    task->since = block->arming_number;
    task->address |= CANARY_ARM | CANARY_CHAINED;
}

/* A check that overtakes the last one finds the damage that was left to that. */
static uint64_t clean_for(const struct block *block, const struct stream *stream)
{
    const struct cleaner *last = &block->cleaner;
    return fence_runs_before(last->fence, last->after, stream) ? block->clean
                                                               : least(block->clean, last->from);
}

static void add_check(struct flush *flush, struct allocation *allocation)
{
    struct stream *stream = flush->stream;
    struct block *block = allocation->block;
    if (!block || block->flush == flush->serial)
        return;
    struct fence fence = {stream, stream->issued + 1};
    if (!canaries_ready(stream, allocation) || !add_user(block, fence)) {
        block_set_overdue(block);
        if (block->kind == BLOCK_DECLARED && block->arming.fences[0].stream && !block->armed)
            stream_put_off_check(stream);
        return;
    }
    block->flush = flush->serial;
    flush->launch.tasks[flush->launch.count++] =
        canaries_task(block->tenant, clean_for(block, stream));
    if (fence_precedes(block->user, stream)) {
        block->cleaner = (struct cleaner){fence, log_newest_serial(), block->clean};
        block->clean = state.clock;
    }
    if (block->owes_check && fence_precedes(block->freed, stream)) {
        block_set_checked(block);
        repaint(flush, block);
    }
}

/* A buffer that another stream is working on is left to that stream, which knows whom to blame.
 * Pinned memory is slow to read, and a declared buffer's red zone is ours only in its own stream.
 */
static bool in_rotation(const struct allocation *allocation, const struct stream *stream)
{
    const struct block *block = allocation->block;
    if (!block || !fence_precedes(block->user, stream) ||
        !fence_set_precedes(&block->checks, stream))
        return false;
    return block_is_ours(block) || stream == stream->context->own_stream ||
           (block->kind == BLOCK_DECLARED && block->freed.stream == stream);
}

static void gather_checks(struct flush *flush)
{
    struct stream *stream = flush->stream;
    struct device *device = stream->context->device;
    while (stream->window.size) {
        struct allocation *allocation = stream->window.buffers[stream->window.size - 1];
        uint32_t tasks = allocation_live(allocation) ? 1 : 2; /* a freed one may be repainted */
        if (flush->launch.count + tasks > CANARY_TASKS)
            break;
        stream->window.size--;
        if (allocation->block && allocation->block->due_on == stream)
            allocation->block->due_on = NULL;
        add_check(flush, allocation);
    }
    flush->others = least(flush->others, allocation_count(device));
    for (; flush->launch.count < CANARY_TASKS && flush->others; flush->others--) {
        struct allocation *allocation = allocation_next_in_turn(device);
        if (in_rotation(allocation, stream))
            add_check(flush, allocation);
    }
}

struct fence canaries_flush(struct stream *stream, uint64_t others)
{
    static uint64_t flushes;
    LOCK_HOLD(&stream->lock);
    if (!stream_usable(stream))
        return (struct fence){0};

    struct flush flush;
    flush.stream = stream;
    flush.others = others;
    flush.serial = ++flushes;
    uint64_t before = stream->window.unchecked ? stream->window.first_unchecked - 1 : state.clock;
    stream->window.unchecked = stream->window.covered = 0;
    for (;;) {
        flush.launch.count = 0;
        gather_checks(&flush);
        union canaries_tag tag = {0};
        tag.clock = state.clock;
        tag.reach = least(state.clock - before, 2047);
        tag.stream = stream->index;
        flush.launch.tag = tag.bits;
        bool more = stream->window.size || flush.others;
        submit(stream, &flush.launch);
        if (!more)
            return (struct fence){stream, flush.launch.marker};
    }
}

void canaries_await_queueing(struct stream *stream)
{
    if (stream->window.queueing)
        stream_await_turn(stream);
}
