/* Tells the patches of the further checks about each launch, and collects what it has touched.
 *
 * The patches of all kernels use one table, so launches take turns. So do the nodes of a graph, if
 * anything is to be known of them one by one. The footprints of a launch that overlaps another all
 * the same are dropped. */
#include "checks/check.h"

#include "base/platform.h"
#include "checks/turns/describe.h"
#include "heap/bounds.h"
#include "model/busy.h"

static struct fence_set unfinished; /* launches that were not waited for */
static bool too_many, alone;
static struct turn_results *results;

static bool is_on(void)
{
    return settings.thorough && settings.checks & CHECKS_PATCHED;
}

static bool all_are_idle(void)
{
    bool idle = true;
    for (const struct context *context = contexts; context; context = context->next)
        idle &= !busy_any(context->device);
    return idle;
}

static void clear(__attribute__((unused)) struct work *work)
{
    too_many = too_many && !all_are_idle();
    alone = !too_many && fence_set_precedes(&unfinished, NULL);
    if (alone && results)
        results->count = 0;
}

static void begin(struct work *work)
{
    struct turn_launch launch = {0};
    const struct turn_kernels *kernels = table_turn_kernels(work->context, &launch);
    if (!kernels || !alone || !work->patched)
        return;
    if (describe_views(&launch.turn, work->operation))
        stream_launch(work->stream, kernels->begin, 1, TURN_THREADS, &launch);
    work->early = (uintptr_t)&launch.table->early;
}

static void end(struct work *work)
{
    struct turn_launch launch = {0};
    const struct turn_kernels *kernels = table_turn_kernels(work->context, &launch);
    if (!kernels || !(work->replay || work->kernel->selected))
        return;
    results = launch.results;
    alone &= !stream_launch(work->stream, kernels->end, 1, TURN_THREADS, &launch) &&
             launch.table != bounds_table;
}

static void collect(struct work *work)
{
    if (!work->made && work->kernel)
        end(work);
    if (!fence_passed(work->after))
        too_many |= !fence_set_add(&unfinished, work->after);
    else if (work->after.stream && alone)
        work->results = results;
}

static void escort(struct work *work)
{
    const struct replay_node *node = work->node;
    struct turn_launch launch = {0};
    if (node == work->replay->nodes)
        work->replay->takes_turns = describe_needs_turns(work->replay);
    const struct turn_kernels *kernels = table_turn_kernels(work->context, &launch);
    if (!kernels || !work->replay->takes_turns || !node->launch.kernel)
        return;
    struct access_turn *turn = &launch.turn;
    turn->node = (uint32_t)(node - work->replay->nodes) + 1;
    describe_views(turn, &node->launch);
    describe_tensors(turn, &node->launch);
    work->early = (uintptr_t)&launch.table->early;
    escort_add(work->escort,
               (struct escort_kernel){kernels->begin, 1, TURN_THREADS, .place = ESCORT_BEFORE},
               &launch, sizeof launch);
    escort_add(work->escort,
               (struct escort_kernel){kernels->end, 1, TURN_THREADS, .place = ESCORT_AFTER},
               &launch, sizeof launch);
}

const struct check turns_check = {
    .is_on = is_on,
    .runs_alone = true,
    .steps = {{ON(ESCORT), BEFORE, escort},
              {ON(LAUNCH) | ON(GRAPH), DESCRIBED, clear},
              {ON(LAUNCH), LOGGED, begin},
              {ON(LAUNCH) | ON(GRAPH), QUEUED, end},
              {ON(LAUNCH) | ON(GRAPH), DONE, collect}},
};
