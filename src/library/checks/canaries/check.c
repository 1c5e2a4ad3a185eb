/* Canaries: writes them before a launch, and checks them after it or after its batch. */
#include "checks/check.h"

#include "base/platform.h"
#include "checks/canaries/schedule.h"
#include "checks/canaries/settle.h"
#include "checks/canaries/timing.h"
#include "heap/canaries.h"

/* Of the launch that this thread is making. */
static THREAD_LOCAL struct launch_plan plan;

/* The event that it is recording ends a span that the program times. */
static THREAD_LOCAL bool ends_span;

static void end_batches(struct work *work)
{
    if (work->tells_host)
        settle_before_signal(work->stream);
    else
        settle_before_work(work->stream, work->replay || work->patched ||
                                             (work->kernel && work->kernel->suspect));
}

static void before_signal(struct work *work)
{
    ends_span = work->event && timing_ends_span(work->event, work->stream);
    if (!work->stream)
        settle_context(work->context);
    else if (!ends_span)
        settle_before_signal(work->stream);
}

static void after_signal(struct work *work)
{
    if (ends_span)
        timing_span_ended(work->stream);
}

/* The wait can draw the stream into a capture, where no check can be queued. */
static void before_join(struct work *work)
{
    settle_before_work(work->stream, state.captures);
}

static void note_timing(__attribute__((unused)) struct work *work)
{
    timing_was_read();
}

static void plan_launch(struct work *work)
{
    plan = schedule_launch(work);
}

/* A suppression covers damage only if it fits every candidate. So earlier launches, such as a
 * graph's that had no checks between its nodes, are cleared first. */
static void check_beforehand(struct stream *stream, const struct operation *launch)
{
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (allocation_live(launch->buffers[i]) && canaries_may_be_damaged(launch->buffers[i]))
            canaries_request_argument(stream, launch->buffers[i]);
    }
    if (canaries_due(stream))
        canaries_flush(stream, 0);
}

static void arm_launch(struct work *work)
{
    struct stream *stream = work->stream;
    const struct operation *launch = work->operation;
    if (settings.suppressions && launch->checked_at_once && !plan.routine && !plan.is_covered)
        check_beforehand(stream, launch);
    for (int pass = 0;; pass++) {
        for (uint32_t i = 0; i < launch->buffer_count; i++) {
            if (!allocation_live(launch->buffers[i]))
                canaries_note_freed_argument(launch->buffers[i]);
            else if (i < plan.buffers)
                canaries_request_argument(stream, launch->buffers[i]);
        }
        if (pass == 1 || (plan.is_covered && canaries_can_wait(stream)) ||
            !canaries_need_arming(stream->context->device))
            return;
        canaries_arm(stream);
    }
}

/* Rotation leaves out a buffer that another stream had last, and its canaries may not be ready
 * here. So the nodes' buffers are taken as a launch's are, where that costs little. */
static void arm_graph(struct work *work)
{
    const struct replay *replay = work->replay;
    bool cheap = !replay->launches || replay->node_count <= CANARY_TASKS;
    for (uint32_t i = 0; cheap && i < replay->node_count; i++) {
        const struct operation *node = &replay->nodes[i].launch;
        for (uint32_t k = 0; node->kernel && k < node->buffer_count; k++) {
            struct allocation *buffer = node->buffers[k];
            if (allocation_live(buffer) && !buffer->graph_owners && !buffer->facts.is_pooled)
                canaries_request_argument(work->stream, buffer);
        }
    }
    canaries_arm(work->stream);
}

static void count(struct work *work)
{
    canaries_count_launch(work->stream, work->kernel && plan.is_covered);
    work->routine =
        work->kernel && plan.routine && !work->kernel->may_block && !streams_wait_for_host();
}

static void check_launch(struct work *work)
{
    enum check_occasion occasion = !work->operation->checked_at_once ? AFTER_BATCH
                                   : work->routine                   ? AFTER_ROUTINE_LAUNCH
                                                                     : AFTER_LAUNCH;
    bool due = schedule_batch_is_due(work->stream, work->kernel);
    if (plan.is_covered && occasion != AFTER_BATCH && !due)
        work->after = stream_mark(work->stream);
    else if (occasion != AFTER_BATCH || due)
        work->after = canaries_flush(work->stream, schedule_others(work->stream, occasion));
}

static void check_graph(struct work *work)
{
    work->after = canaries_flush(work->stream,
                                 schedule_others_after_graph(work->stream, work->operation->round));
}

const struct check canaries_check = {
    .steps = {{ON(LAUNCH) | ON(GRAPH) | ON(TRANSFER), BEFORE, end_batches},
              {ON(SIGNAL), BEFORE, before_signal},
              {ON(SIGNAL), DONE, after_signal},
              {ON(JOIN), BEFORE, before_join},
              {ON(TIMING), BEFORE, note_timing},
              {ON(LAUNCH), DESCRIBED, plan_launch},
              {ON(LAUNCH), ARMING, arm_launch},
              {ON(GRAPH), ARMING, arm_graph},
              {ON(LAUNCH) | ON(GRAPH), LOGGED, count},
              {ON(LAUNCH), QUEUED, check_launch},
              {ON(GRAPH), QUEUED, check_graph}},
};
