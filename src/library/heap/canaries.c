/* Decides which canaries the device writes and checks, and when. */
#include "heap/canaries.h"

#include "heap/packed.h"

#include <utlist.h>

/* How many blocks that are not yet free for this stream a launch looks at. */
enum { SKIP_LIMIT = 64 };

static bool visible_in(const struct block *block, const struct context *context)
{
    if (block->kind == BLOCK_PINNED)
        return true;
    if (block->chunk && block->chunk->context)
        return block->chunk->context == context;
    return block->device == context->device;
}

static bool visible_from(const struct block *block, const struct stream *stream)
{
    return visible_in(block, stream->context);
}

static bool armed_for(struct block *block, const struct stream *stream)
{
    bool here = false;
    for (size_t i = 0; !block->armed && i < FENCE_SET_SIZE; i++) {
        struct fence fence = block->arming.fences[i];
        block->armed = fence.stream && fence_passed(fence);
        here |= fence.stream == stream;
    }
    return block->armed || here;
}

bool canaries_ready(const struct stream *stream, const struct allocation *allocation)
{
    struct block *block = allocation->block;
    return block && (block->layout.front || block->layout.back) && !stream->context->no_canaries &&
           visible_from(block, stream) && armed_for(block, stream);
}

struct canary_task canaries_task(const struct allocation *allocation, uint64_t since)
{
    const struct block *block = allocation->block;
    return (struct canary_task){
        .address = block->inner + block->layout.offset,
        .size = block->layout.size,
        .pattern = block->pattern,
        .owner = (uintptr_t)allocation,
        .since = (uint32_t)since,
        .front = block->layout.front,
        .back = block->layout.back,
    };
}

void canaries_request(struct stream *stream, struct allocation *allocation)
{
    struct block *block = allocation->block;
    if (block && (block->layout.front || block->layout.back) && block->due_on != stream &&
        stream->window_size < STREAM_WINDOW) {
        block->due_on = stream;
        stream->window[stream->window_size++] = allocation;
    }
}

void canaries_request_last(struct stream *stream, struct allocation *allocation)
{
    struct block *block = allocation->block;
    bool written = block->armed || block->arming.fences[0].stream;
    if (!written || !(block->layout.front || block->layout.back) ||
        (block->clean == state.clock && !block->exported))
        return;
    block->owes_check = true;
    if (stream)
        canaries_request(stream, allocation);
    if (!stream || block->due_on != stream)
        block_set_overdue(block);
}

static bool can_ever_be_checked(const struct block *block)
{
    for (const struct context *context = contexts; context; context = context->next) {
        if (context_alive(context) && context->canary_kernel && !context->no_canaries &&
            visible_in(block, context))
            return true;
    }
    return false;
}

bool canaries_overdue(const struct context *context)
{
    bool ready = false;
    struct block *block, *next;
    DL_FOREACH_SAFE2 (context->device->overdue, block, next, overdue_next) {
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
    DL_FOREACH2 (stream->context->device->overdue, block, overdue_next) {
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
    if (!block || !(block->layout.front || block->layout.back))
        return;
    if (!armed_for(block, stream) && block->kind != BLOCK_DECLARED && visible_from(block, stream)) {
        block_cancel_arming(block);
        DL_PREPEND2(block->device->unarmed, block, unarmed_prev, unarmed_next);
    }
    canaries_request(stream, allocation);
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
    DL_FOREACH_SAFE2 (stream->context->device->unarmed, block, next, unarmed_next) {
        if (launch->count == CANARY_TASKS || skipped == SKIP_LIMIT)
            break;
        if (!may_arm(block, stream) || !fence_set_add(&block->checks, fence)) {
            skipped++;
            continue;
        }
        fence_set_add(&block->arming, fence);
        block_cancel_arming(block);
        launch->tasks[launch->count] = canaries_task(block->tenant, 0);
        launch->tasks[launch->count++].address |= CANARY_ARM;
    }
}

void canaries_arm(struct stream *stream)
{
    struct canary_launch launch;
    do {
        launch.count = 0;
        state_lock();
        gather_unarmed(stream, &launch);
        launch.marker = launch.count ? ++stream->issued : 0;
        state_unlock();
        if (launch.count)
            stream_submit(stream, &launch);
    } while (launch.count == CANARY_TASKS);
}

struct flush {
    struct stream *stream;
    uint64_t serial;

    uint64_t others;
    struct canary_launch launch;
};

static void add_check(struct flush *flush, struct allocation *allocation)
{
    struct stream *stream = flush->stream;
    struct block *block = allocation->block;
    if (!block || block->flush == flush->serial)
        return;
    if (!canaries_ready(stream, allocation) ||
        !fence_set_add(&block->checks, (struct fence){stream, stream->issued + 1})) {
        block_set_overdue(block);
        return;
    }
    block->flush = flush->serial;
    flush->launch.tasks[flush->launch.count++] = canaries_task(block->tenant, block->clean);
    if (fence_precedes(block->user, stream))
        block->clean = state.clock;
    if (block->owes_check && fence_precedes(block->freed, stream))
        block_set_checked(block);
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
    return block->kind <= BLOCK_PACKED || stream == stream->context->own_stream ||
           (block->kind == BLOCK_DECLARED && block->freed.stream == stream);
}

static void gather_checks(struct flush *flush)
{
    struct stream *stream = flush->stream;
    struct device *device = stream->context->device;
    while (flush->launch.count < CANARY_TASKS && stream->window_size) {
        struct allocation *allocation = stream->window[--stream->window_size];
        if (allocation->block && allocation->block->due_on == stream)
            allocation->block->due_on = NULL;
        add_check(flush, allocation);
    }
    flush->others = least(flush->others, device->live_count);
    for (; flush->launch.count < CANARY_TASKS && flush->others; flush->others--) {
        struct allocation *allocation = device->turn ? device->turn : device->live;
        device->turn = allocation->next;
        if (in_rotation(allocation, stream))
            add_check(flush, allocation);
    }
}

struct fence canaries_flush(struct stream *stream, uint64_t others)
{
    static uint64_t flushes;
    if (!stream_usable(stream))
        return (struct fence){0};

    struct flush flush;
    flush.stream = stream;
    flush.others = others;
    state_lock();
    flush.serial = ++flushes;
    uint64_t before = stream->unchecked ? stream->first_unchecked - 1 : state.clock;
    stream->unchecked = 0;
    for (;;) {
        flush.launch.count = 0;
        gather_checks(&flush);
        union canaries_tag tag = {0};
        tag.clock = state.clock;
        tag.reach = least(state.clock - before, 2047);
        tag.stream = stream->index;
        flush.launch.tag = tag.bits;
        flush.launch.marker = ++stream->issued;
        bool more = stream->window_size || flush.others;
        state_unlock();
        stream_submit(stream, &flush.launch);
        if (!more)
            return (struct fence){stream, flush.launch.marker};
        state_lock();
    }
}
