/* Tells the patches of the further checks about each launch, and collects what it has touched.
 *
 * The patches of all kernels use one table, so launches take turns. So do the nodes of a graph, if
 * anything is to be known of them one by one. The footprints of a launch that overlaps another all
 * the same are dropped. */
#include "checks/check.h"

#include "base/platform.h"
#include "base/tally.h"
#include "checks/turns/describe.h"
#include "heap/bounds.h"
#include "model/busy.h"

/* A hold takes about 0.4 ms, so these come to 2% of the time. */
static struct allowance holds = {.burst = 256, .interval = 20 * MILLISECONDS};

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

static bool queue(CUfunction kernel, struct turn_launch *launch, const struct stream *stream)
{
    ENTER_CONTEXT(stream->context);
    return !DRIVER(cuLaunchKernel(kernel, 1, 1, 1, TURN_THREADS, 1, 1, 0, stream->key.cu_stream,
                                  (void *[]){launch}, NULL));
}

static bool is_worth_holding(const struct work *work)
{
    static LARGE_TABLE struct tally pairs;
    const struct operation *ahead = log_launch(work->ahead);
    return ahead && (tally_add(&pairs, hash_mix(hash_mix(work->kernel->hash, ahead->kernel->hash),
                                                work->stack)) < TALLY_MOST ||
                     allowance_take(&holds, 1));
}

/* Nothing may be queued between a hold and its launch. No checked copy waits for this stage to end,
 * as there are none. */
static void begin(struct work *work)
{
    static uint32_t tickets;
    struct turn_launch launch = {0};
    const struct turn_kernels *kernels = table_turn_kernels(work->context, &launch);
    if (!kernels || !alone || !work->patched)
        return;
    if (describe_views(&launch.turn, work->operation))
        queue(kernels->begin, &launch, work->stream);
    if (kernels->hold && is_worth_holding(work)) {
        results = launch.results;
        launch.ticket = work->ticket = tickets = tickets % UINT32_MAX + 1;
        queue(kernels->hold, &launch, work->stream);
    }
}

static void release(const struct work *work)
{
    if (work->ticket)
        __atomic_store_n(&results->released, work->ticket, __ATOMIC_RELEASE);
}

static void end(struct work *work)
{
    struct turn_launch launch = {0};
    const struct turn_kernels *kernels = table_turn_kernels(work->context, &launch);
    release(work);
    if (!kernels || !(work->replay || work->kernel->selected))
        return;
    results = launch.results;
    alone &= queue(kernels->end, &launch, work->stream) && launch.table != bounds_table;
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
    const struct escort_kernel all[] = {
        {kernels->begin, 1, TURN_THREADS, .place = ESCORT_BEFORE},
        {node->ahead ? kernels->hold : NULL, 1, TURN_THREADS, .place = ESCORT_HOLD},
        {kernels->end, 1, TURN_THREADS, .place = ESCORT_AFTER}};
    for (size_t i = 0; i < LENGTH(all); i++) {
        if (all[i].function)
            escort_add(work->escort, all[i], &launch, sizeof launch);
    }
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
