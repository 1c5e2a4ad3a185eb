/* Collects what each launch has touched, for --checks=streams, and readies the patches of the
 * further checks for the next launch.
 *
 * The patches of all kernels write to one table, so launches take turns. The footprints of one that
 * overlaps another all the same are dropped. */
#include "checks/check.h"

#include "checks/thorough/table.h"
#include "heap/bounds.h"
#include "model/busy.h"

static struct fence_set unfinished; /* launches that were not waited for */
static bool too_many, alone;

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
    for (size_t i = 0; alone && i < FOOTPRINT_BUFFERS; i++)
        bounds_table->footprints[i].begin = 0;
}

static void move(struct work *work)
{
    if (work->replay || work->kernel->selected)
        alone &= table_move_footprints(work->stream);
}

static void collect(struct work *work)
{
    if (!fence_passed(work->after))
        too_many |= !fence_set_add(&unfinished, work->after);
    else if (work->after.stream && alone)
        work->footprints = bounds_table->footprints;
}

const struct check footprints_check = {
    .is_on = is_on,
    .runs_alone = true,
    .steps = {{ON(LAUNCH) | ON(GRAPH), DESCRIBED, clear},
              {ON(LAUNCH) | ON(GRAPH), QUEUED, move},
              {ON(LAUNCH) | ON(GRAPH), DONE, collect}},
};
