/* Under --checks=streams, puts a hold directly ahead of a kernel that may start early. What that
 * kernel does while the hold runs, it could have done while the real one ahead did. */
#include "checks/check.h"

#include "base/platform.h"
#include "base/tally.h"
#include "hold.h"
#include "model/code.h"

extern const char embedded_hold_ptx[];

enum { FIRST_WITH_EARLY_LAUNCHES = 9 };

/* A hold takes about 0.4 ms, so these come to 2% of the time. */
static struct allowance holds = {.burst = 256, .interval = 20 * MILLISECONDS};

struct holder {
    CUfunction kernel;
    bool was_tried;
};
PART_OF(struct context, struct holder, holder_of)

static void load(void *context)
{
    struct holder *holder = holder_of(context);
    if (!holder->was_tried &&
        driver_load_kernel(&holder->kernel, embedded_hold_ptx, embedded_hold_ptx, "gpuguard_hold"))
        journal_note("--checks=streams did not check kernels that start early: the driver could "
                     "not compile PTX.");
    holder->was_tried = true;
}

static void prepare(struct work *work)
{
    if (!holder_of(work->context)->was_tried && !streams_wait_for_host() &&
        work->context->device->major >= FIRST_WITH_EARLY_LAUNCHES)
        code_change(work->context, load, work->context);
}

static bool is_worth_holding(const struct work *work)
{
    static LARGE_TABLE struct tally pairs;
    const struct operation *ahead = log_launch(work->ahead);
    return ahead && (tally_add(&pairs, hash_mix(hash_mix(work->kernel->hash, ahead->kernel->hash),
                                                work->stack)) < TALLY_MOST ||
                     allowance_take(&holds, 1));
}

static void hold(struct work *work)
{
    static uint32_t tickets;
    CUfunction kernel = holder_of(work->context)->kernel;
    if (!work->early || !kernel || !is_worth_holding(work))
        return;
    work->ticket = tickets = tickets % UINT32_MAX + 1;
    struct hold_launch launch = {
        (struct access_early *)work->early,
        &((struct canary_mailbox *)work->context->mailbox_address)->released, work->ticket};
    stream_launch(work->stream, kernel, 1, 1, &launch);
}

static void escort(struct work *work)
{
    CUfunction kernel = holder_of(work->context)->kernel;
    struct hold_launch launch = {.early =
                                     (struct access_early *)(work->early ?: work->node->early)};
    if (kernel && launch.early && work->node->ahead)
        escort_add(work->escort, (struct escort_kernel){kernel, 1, 1, .place = ESCORT_HOLD},
                   &launch, sizeof launch);
}

static bool is_on(void)
{
    return settings.checks & CHECK_STREAMS;
}

const struct check holds_check = {.is_on = is_on,
                                  .steps = {{ON(LAUNCH) | ON(GRAPH), BEFORE, prepare},
                                            {ON(LAUNCH), LOGGED, hold},
                                            {ON(ESCORT), BEFORE, escort}}};
