/* Programmatic dependent launch lets a kernel start before the one ahead of it has ended.
 *
 * This tells the other checks which one that is. Whatever gpuguard queues between the two keeps
 * them apart, so fast mode learns where not to, and a note says when it happened. */
#include "checks/check.h"

#include "checks/checked/support.h"
#include "record/journal.h"

static bool may_start_early(const struct launch_call *call)
{
    bool may = false;
    for (uint32_t i = 0; i < call->attribute_count; i++)
        may |= call->attributes[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
               call->attributes[i].value.programmaticStreamSerializationAllowed;
    return may;
}

static void note_hidden(void)
{
    static bool noted;
    if (!noted && !(settings.checks & CHECK_STREAMS))
        journal_note("Some kernels that may start early were kept from overlapping the one ahead, "
                     "which hides a "
                     "missing cudaGridDependencySynchronize. --checks=streams finds that.");
    noted = true;
}

/* NVIDIA's libraries launch most of their kernels so, and no user could change those. */
static bool is_of_interest(bool is_checkable, const struct context *context)
{
    return is_checkable || !checked_in_use(context->device);
}

static void find_ahead(struct work *work)
{
    if (!may_start_early(work->call) || !is_of_interest(work->checked.is_checkable, work->context))
        return;
    const struct operation *ahead = log_launch(work->stream->ends_with);
    if (!ahead || !ahead->fence.stream)
        return;
    ahead->kernel->leads_early = true;
    if (!order_precedes_all((struct order_point){work->stream, ahead->serial}))
        work->ahead = ahead->id;
}

static void note_launch(struct work *work)
{
    const struct operation *ahead = work->ahead ? log_launch(work->ahead) : NULL;
    if (ahead && (ahead->fence.marker <= work->stream->issued || settings.checks & CHECKS_SCANNED))
        note_hidden();
}

/* Its hold waits for this, and the other checks may wait for the launch. */
static void release(struct work *work)
{
    if (work->ticket)
        __atomic_store_n(&work->context->mailbox->released, work->ticket, __ATOMIC_RELEASE);
}

static void note_escort(struct work *work)
{
    if (work->node->ahead && is_of_interest(work->node->checkable, work->context))
        note_hidden();
}

const struct check early_check = {.steps = {{ON(LAUNCH), ARMING, find_ahead},
                                            {ON(LAUNCH), LOGGED, note_launch},
                                            {ON(LAUNCH), QUEUED, release},
                                            {ON(LAUNCH), DONE, release},
                                            {ON(ESCORT), BEFORE, note_escort}}};
