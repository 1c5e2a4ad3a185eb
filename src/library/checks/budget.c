/* Decides which launches --thorough-budget spends its time on.
 *
 * The job saves up its share of the time. The less likely a launch is to show a bug, the more has
 * to have been saved before it is checked, so it gets only what likelier ones have left. */
#include "checks/budget.h"

#include "base/platform.h"
#include "base/tally.h"
#include "model/selection.h"
#include "record/journal.h"

enum { THREAD_BYTES = 64 }; /* about the most of a buffer that a thread takes in one pass */

#define HEAD_START ((int64_t)(3 * SECONDS))
#define MOST_SAVED ((int64_t)SECONDS)

enum novelty { NEW_SITE, NEW_REMAINDER, REPEAT };

/* What has to have been saved, in quarters of MOST_SAVED. The program's own kernels go by the
 * reserve until they repeat. */
static const int library_quarters[] = {[NEW_SITE] = 0, [NEW_REMAINDER] = 1, [REPEAT] = 3};
static const int own_quarters[] = {[NEW_SITE] = 0, [NEW_REMAINDER] = 2, [REPEAT] = 2};

/* Every check is paid for from `common`. Those that `reserve` grants are paid from both, so a debt
 * for a library's kernel does not keep a new one of the program's waiting. */
static int64_t head_start = HEAD_START, common, reserve = MOST_SAVED;
static uint64_t began, saved_until;

static struct tally checked_sites, checked_remainders;

struct budget_request budget_describe(const struct launch_call *call, struct kernel *kernel,
                                      uint32_t stack)
{
    selection_classify(kernel);
    uint64_t site = hash_mix(kernel->hash, stack);
    uint64_t threads = (uint64_t)call->block[0] * call->block[1] * call->block[2];
    struct budget_request request = {site, hash_mix(site, threads),
                                     kernel->origin == KERNEL_OF_PROGRAM};
    struct operation launch;
    uint64_t space[arguments_words(kernel)];
    state_lock();
    arguments_describe(&launch, call, kernel, space);
    for (uint32_t i = 0; threads && i < launch.buffer_count && i < LAUNCH_FIRST_BUFFERS; i++)
        request.remainder =
            hash_mix(request.remainder, launch.buffers[i]->facts.size % (threads * THREAD_BYTES));
    state_unlock();
    return request;
}

static int64_t with_more(int64_t savings, int64_t more)
{
    return savings + more < MOST_SAVED ? savings + more : MOST_SAVED;
}

static void save_up(uint64_t now)
{
    uint64_t passed = saved_until ? now - saved_until : 0;
    int64_t earned = (int64_t)((double)passed * settings.thorough_budget / 100);
    common = with_more(common, earned);
    reserve = with_more(reserve, earned);
    saved_until = now;
}

/* By the clock too, or a job that is slow to build its model would begin to train at the speed of
 * --thorough. What is left becomes savings, which keep a light program checked. */
static void end_head_start_in_time(uint64_t now)
{
    began = began ?: now;
    if (now - began < HEAD_START)
        return;
    common = with_more(common, head_start);
    head_start = 0;
}

enum budget_grant budget_ask(const struct budget_request *request, uint64_t now)
{
    save_up(now);
    end_head_start_in_time(now);
    if (head_start > 0)
        return BUDGET_COMMON;
    enum novelty novelty = !tally_count(&checked_sites, request->site)             ? NEW_SITE
                           : !tally_count(&checked_remainders, request->remainder) ? NEW_REMAINDER
                                                                                   : REPEAT;
    int64_t needed = (request->is_own ? own_quarters : library_quarters)[novelty] * MOST_SAVED / 4;
    if (request->is_own && novelty != REPEAT)
        return reserve > needed ? BUDGET_RESERVE : BUDGET_REFUSED;
    return common > needed ? BUDGET_COMMON : BUDGET_REFUSED;
}

void budget_note_checked(const struct budget_request *request)
{
    tally_add(&checked_sites, request->site);
    tally_add(&checked_remainders, request->remainder);
}

void budget_charge(enum budget_grant grant, uint64_t time)
{
    int64_t free_of_charge = (int64_t)least(time, (uint64_t)head_start);
    int64_t owed = (int64_t)time - free_of_charge;
    head_start -= free_of_charge;
    common -= owed;
    if (grant == BUDGET_RESERVE)
        reserve -= owed;
}
