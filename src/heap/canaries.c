/* Decides which canaries the device writes and checks, and when. */
#include "heap/canaries.h"

#include "heap/packed.h"

#include <utlist.h>

/* How many blocks that are not yet free for this lane a launch looks at. */
enum { SKIP_LIMIT = 64 };

static bool visible_in(const struct block *block, const struct context *context)
{
    if (block->kind == BLOCK_PINNED)
        return true;
    if (block->chunk && block->chunk->context)
        return block->chunk->context == context;
    return block->device == context->device;
}

static bool visible_from(const struct block *block, const struct lane *lane)
{
    return visible_in(block, lane->context);
}

static bool armed_for(struct block *block, const struct lane *lane)
{
    bool here = false;
    for (size_t i = 0; !block->armed && i < FENCE_SET_SIZE; i++) {
        struct fence fence = block->arming.fences[i];
        block->armed = fence.lane && fence_passed(fence);
        here |= fence.lane == lane;
    }
    return block->armed || here;
}

bool canaries_ready(const struct lane *lane, const struct allocation *allocation)
{
    struct block *block = allocation->block;
    return block && (block->layout.front || block->layout.back) && !lane->context->no_canaries &&
           visible_from(block, lane) && armed_for(block, lane);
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

void canaries_request(struct lane *lane, struct allocation *allocation)
{
    struct block *block = allocation->block;
    if (block && (block->layout.front || block->layout.back) && block->due_on != lane &&
        lane->window_size < LANE_WINDOW) {
        block->due_on = lane;
        lane->window[lane->window_size++] = allocation;
    }
}

void canaries_request_last(struct lane *lane, struct allocation *allocation)
{
    struct block *block = allocation->block;
    bool written = block->armed || block->arming.fences[0].lane;
    if (!written || !(block->layout.front || block->layout.back) ||
        (block->clean == state.clock && !block->exported))
        return;
    block->owes_check = true;
    if (lane)
        canaries_request(lane, allocation);
    if (!lane || block->due_on != lane)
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

void canaries_request_overdue(struct lane *lane)
{
    struct block *block;
    DL_FOREACH2 (lane->context->device->overdue, block, overdue_next) {
        if (block_vacated_for(block, NULL) && fence_set_precedes(&block->checks, lane))
            canaries_request(lane, block->tenant);
    }
}

/* If another stream is still about to write the canaries, this one writes them too. */
void canaries_request_argument(struct lane *lane, struct allocation *allocation)
{
    struct block *block = allocation->block;
    if (block)
        block->user = fence_next(lane);
    if (!block || !(block->layout.front || block->layout.back))
        return;
    if (!armed_for(block, lane) && block->kind != BLOCK_DECLARED && visible_from(block, lane)) {
        block_cancel_arming(block);
        DL_PREPEND2(block->device->unarmed, block, unarmed_prev, unarmed_next);
    }
    canaries_request(lane, allocation);
}

/* The previous tenant's work and checks come first, unless the canaries stay where they were. */
static bool may_arm(const struct block *block, const struct lane *lane)
{
    bool begun = block->arming.fences[0].lane != NULL;
    return block->tenant && visible_from(block, lane) && block_vacated_for(block, lane) &&
           (begun || fence_set_precedes(&block->checks, lane));
}

static void gather_unarmed(struct lane *lane, struct canary_launch *launch)
{
    int skipped = 0;
    struct fence fence = {lane, lane->issued + 1};
    struct block *block, *next;
    DL_FOREACH_SAFE2 (lane->context->device->unarmed, block, next, unarmed_next) {
        if (launch->count == CANARY_TASKS || skipped == SKIP_LIMIT)
            break;
        if (!may_arm(block, lane) || !fence_set_add(&block->checks, fence)) {
            skipped++;
            continue;
        }
        fence_set_add(&block->arming, fence);
        block_cancel_arming(block);
        launch->tasks[launch->count] = canaries_task(block->tenant, 0);
        launch->tasks[launch->count++].address |= CANARY_ARM;
    }
}

void canaries_arm(struct lane *lane)
{
    struct canary_launch launch;
    do {
        launch.count = 0;
        state_lock();
        gather_unarmed(lane, &launch);
        launch.marker = launch.count ? ++lane->issued : 0;
        state_unlock();
        if (launch.count)
            lane_submit(lane, &launch);
    } while (launch.count == CANARY_TASKS);
}

struct flush {
    struct lane *lane;
    uint64_t serial;

    uint64_t others;
    struct canary_launch launch;
};

static void add_check(struct flush *flush, struct allocation *allocation)
{
    struct lane *lane = flush->lane;
    struct block *block = allocation->block;
    if (!block || block->flush == flush->serial)
        return;
    if (!canaries_ready(lane, allocation) ||
        !fence_set_add(&block->checks, (struct fence){lane, lane->issued + 1})) {
        block_set_overdue(block);
        return;
    }
    block->flush = flush->serial;
    flush->launch.tasks[flush->launch.count++] = canaries_task(block->tenant, block->clean);
    if (fence_precedes(block->user, lane))
        block->clean = state.clock;
    if (block->owes_check && fence_precedes(block->freed, lane))
        block_set_checked(block);
}

/* A buffer that another stream is working on is left to that stream, which knows whom to blame.
 * Pinned memory is slow to read, and a declared buffer's red zone is ours only in its own stream.
 */
static bool in_rotation(const struct allocation *allocation, const struct lane *lane)
{
    const struct block *block = allocation->block;
    if (!block || !fence_precedes(block->user, lane) || !fence_set_precedes(&block->checks, lane))
        return false;
    return block->kind <= BLOCK_PACKED || lane == lane->context->own_lane ||
           (block->kind == BLOCK_DECLARED && block->freed.lane == lane);
}

static void gather_checks(struct flush *flush)
{
    struct lane *lane = flush->lane;
    struct device *device = lane->context->device;
    while (flush->launch.count < CANARY_TASKS && lane->window_size) {
        struct allocation *allocation = lane->window[--lane->window_size];
        if (allocation->block && allocation->block->due_on == lane)
            allocation->block->due_on = NULL;
        add_check(flush, allocation);
    }
    flush->others = least(flush->others, device->live_count);
    for (; flush->launch.count < CANARY_TASKS && flush->others; flush->others--) {
        struct allocation *allocation = device->turn ? device->turn : device->live;
        device->turn = allocation->next;
        if (in_rotation(allocation, lane))
            add_check(flush, allocation);
    }
}

struct fence canaries_flush(struct lane *lane, uint64_t others)
{
    static uint64_t flushes;
    if (!lane_usable(lane))
        return (struct fence){0};

    struct flush flush;
    flush.lane = lane;
    flush.others = others;
    state_lock();
    flush.serial = ++flushes;
    uint64_t before = lane->unchecked ? lane->first_unchecked - 1 : state.clock;
    lane->unchecked = 0;
    for (;;) {
        flush.launch.count = 0;
        gather_checks(&flush);
        union canaries_tag tag = {0};
        tag.clock = state.clock;
        tag.reach = least(state.clock - before, 2047);
        tag.lane = lane->index;
        flush.launch.tag = tag.bits;
        flush.launch.marker = ++lane->issued;
        bool more = lane->window_size || flush.others;
        state_unlock();
        lane_submit(lane, &flush.launch);
        if (!more)
            return (struct fence){lane, flush.launch.marker};
        state_lock();
    }
}
