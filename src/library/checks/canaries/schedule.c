/* Decides how soon after a launch its canaries are checked. */
#include "checks/canaries/schedule.h"

#include "base/platform.h"
#include "base/tally.h"
#include "checks/canaries/timing.h"
#include "evidence/arguments.h"
#include "heap/canaries.h"
#include "record/journal.h"

#include <string.h>

enum {
    BATCH_LAUNCHES = 24,   /* fast mode checks at least this often */
    COVERED_LAUNCHES = 64, /* and a marker, which frees wait for, follows this many covered ones */
    NOVEL_LAUNCHES = 2,    /* a launch is new until it has been seen this often */
    SWEEP_LIMIT = 512,     /* live buffers up to which a check may cover them all */
    GRAPH_SWEEP_LIMIT = 4096, /* the same after a graph in sync mode */
    ROTATION_STEP = 4,
    CHECK_BUFFERS = 32, /* what one check of the allowance buys, and what sync mode fills up to */
};

/* A check costs about 5 microseconds, so these come to 0.25%, 1%, 10% and 0.25% of the time. */
static struct allowance spare_checks = {.burst = 4096, .interval = 2 * MILLISECONDS};
static struct allowance new_shape_checks = {.burst = 4096, .interval = 500 * MICROSECONDS};
static struct allowance sync_node_checks = {.burst = 16384, .interval = 50 * MICROSECONDS};
static struct allowance spare_waits = {.burst = 4096, .interval = 2 * MILLISECONDS};

/* A checked copy lets an access into another buffer's page go ahead, and those canaries show it. */
static struct allowance checks_behind_copies = {.burst = 4096, .interval = 2 * MILLISECONDS};

static bool is_new(struct tally *seen, uint64_t hash)
{
    return tally_add(seen, hash) < NOVEL_LAUNCHES;
}

/* A bug that depends only on the kernel, its shape, its scalars and the sizes of its buffers shows
 * the first time that they come together. */
static uint64_t shape_of(const struct operation *launch, uint64_t hash)
{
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
    return hash;
}

/* Where every step has new shapes, only a share of them can have a check of their own in fast mode.
 * The rest still have all their buffers in the next batch. */
struct launch_plan schedule_launch(const struct work *work)
{
    struct operation *launch = work->operation;
    static LARGE_TABLE struct tally sites, shapes;
    const struct kernel *kernel = launch->kernel;
    if (!kernel->selected)
        return (struct launch_plan){.buffers = least(launch->buffer_count, LAUNCH_FIRST_BUFFERS)};
    bool sync = settings.mode == MODE_SYNC;
    if (work->checked.is_sure && !kernel->suspect && !allowance_take(&checks_behind_copies, 1)) {
        launch->checked_at_once = sync && !timing_spares_launch(work->stream);
        return (struct launch_plan){.is_covered = true};
    }
    if (kernel_keeps_overlap(kernel))
        return (struct launch_plan){.buffers = launch->buffer_count};
    uint64_t site = hash_mix(kernel->hash, launch->stack);
    bool new_shape = is_new(&shapes, shape_of(launch, site));
    if (timing_spares_launch(work->stream) && !new_shape && !kernel->suspect)
        return (struct launch_plan){.buffers = launch->buffer_count};
    bool urgent = (new_shape && (is_new(&sites, site) || allowance_take(&new_shape_checks, 1))) ||
                  kernel->suspect || work->patched ||
                  allowance_take(sync ? &spare_waits : &spare_checks, 1);
    launch->checked_at_once = sync || urgent;
    return (struct launch_plan){
        .buffers = launch->checked_at_once || new_shape
                       ? launch->buffer_count
                       : (uint32_t)least(launch->buffer_count, LAUNCH_FIRST_BUFFERS),
        .routine = sync && !urgent && !settings.thorough && !settings.halt_on_error,
    };
}

/* A batch may grow longer, so as not to end between two kernels that can overlap. */
bool schedule_batch_is_due(const struct stream *stream, const struct kernel *last)
{
    uint32_t scale = kernel_keeps_overlap(last) ? 2 : 1;
    return canaries_unchecked(stream) >= scale * BATCH_LAUNCHES ||
           stream->window.covered >= scale * COVERED_LAUNCHES ||
           canaries_due(stream) >= CANARY_TASKS - LAUNCH_FIRST_BUFFERS;
}

bool schedule_node_checks(const struct replay *replay, uint64_t launches)
{
    if (launches < NOVEL_LAUNCHES || replay->suspect || settings.thorough ||
        settings.checks & CHECKS_SCANNED ||
        (settings.checks & CHECK_STREAMS && replay_has_overlaps(replay)))
        return true;
    return replay->checked_count < replay->kernel_count &&
           allowance_take(settings.mode == MODE_SYNC ? &sync_node_checks : &spare_checks,
                          replay->kernel_count + replay->arming_count);
}

uint64_t schedule_others(const struct stream *stream, enum check_occasion occasion)
{
    uint64_t live = allocation_count(stream->context->device), due = canaries_due(stream);
    if (!canaries_unchecked(stream))
        return 0;
    if (occasion != AFTER_BATCH && live <= SWEEP_LIMIT &&
        allowance_take(&spare_checks, live / CHECK_BUFFERS))
        return live;
    if (occasion == AFTER_LAUNCH && settings.mode == MODE_SYNC)
        return CHECK_BUFFERS - least(due, CHECK_BUFFERS);
    return least(CANARY_TASKS - least(due, CANARY_TASKS), ROTATION_STEP);
}

uint64_t schedule_others_after_graph(const struct stream *stream, bool had_node_checks)
{
    if (settings.mode == MODE_SYNC && !had_node_checks)
        return GRAPH_SWEEP_LIMIT;
    return most(schedule_others(stream, AFTER_LAUNCH),
                CANARY_TASKS - least(canaries_due(stream), CANARY_TASKS));
}
