/* Checked copies: runs them in the place of the program's kernels. */
#include "checks/check.h"

#include "checks/checked/copy.h"
#include "checks/checked/nodes.h"
#include "checks/checked/support.h"

#include <stdlib.h>

/* Whose kernel it is shows only while its caller can be seen. */
static void note_node(struct work *work)
{
    if (checked_in_use(work->context->device))
        copy_for(work->call, work->kernel, work->context, false);
}

static void choose(struct work *work)
{
    if (work->can_swap)
        checked_choose(&work->checked, work->call, work->kernel, work->context, work->stack);
}

static void uncover(const struct operation *launch)
{
    for (uint32_t i = 0; launch->kernel && i < launch->buffer_count; i++)
        allocation_uncover(launch->buffers[i]);
}

static void prepare_graph(struct work *work)
{
    const struct replay *replay = work->replay;
    for (uint32_t i = 0; (work->changed || !replay->launches) && i < replay->node_count; i++) {
        if (!replay->nodes[i].checked)
            uncover(&replay->nodes[i].launch);
    }
    nodes_prepare_launch(work->nodes, work->stream);
}

static void give_bounds(struct work *work)
{
    checked_describe(&work->checked, work->operation);
    checked_finish(&work->checked, work->operation, &work->watch, work->stream);
    if (!work->checked.is_complete)
        uncover(work->operation);
}

static void count(struct work *work)
{
    const struct replay *replay = work->replay;
    journal_header->checkable_launches +=
        replay ? replay->checkable_count : work->checked.is_checkable;
    journal_header->checked_launches += replay ? replay->checked_count : work->checked.is_complete;
}

static void drop_watch(struct work *work)
{
    free(work->watch.ranges);
}

const struct check checked_check = {
    .is_on = checked_is_possible,
    .steps = {{ON(NODE), BEFORE, note_node},
              {ON(LAUNCH), BEFORE, choose},
              {ON(GRAPH), ARMING, prepare_graph},
              {ON(LAUNCH), LOGGED, give_bounds},
              {ON(LAUNCH) | ON(GRAPH), QUEUED, count},
              {ON(LAUNCH), DONE, drop_watch}},
};
