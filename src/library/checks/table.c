/* The table of checks. */
#include "checks/table.h"

#include "base/platform.h"
#include "model/modules.h"

/* Within a stage they come in this order. */
#define CHECKS(X)                                                                                  \
    X(overwritten_check) /* tensors that another graph's replay has written over */                \
    X(views_check)       /* --checks=views */                                                      \
    X(transfers_check)   /* copies and memsets stay inside their buffers */                        \
    X(thorough_check)    /* --thorough */                                                          \
    X(early_check)       /* kernels that may start before the one ahead has ended */               \
    X(turns_check)       /* what its patches know of one launch, for --checks */                   \
    X(init_check)        /* --checks=init */                                                       \
    X(values_check)      /* --checks=nan, and where unwritten values go */                         \
    X(streams_check)     /* --checks=streams */                                                    \
    X(staging_check)     /* the host leaves a copy's pinned source alone */                        \
    X(leaks_check)       /* --leak-check */                                                        \
    X(canaries_check)    /* writes beside a buffer */                                              \
    X(guards_check)      /* freed addresses fault */                                               \
    X(unseen_check)      /* what the others may have missed */                                     \
    X(checked_check)     /* checked copies */                                                      \
    X(holds_check)       /* nothing may come between these and their launches */

#define DECLARE(name) extern const struct check name;
#define ADDRESS(name) &name,
CHECKS(DECLARE)
static const struct check *const table[] = {CHECKS(ADDRESS)};
_Static_assert(LENGTH(table) <= CHECKS_LIMIT, "each has room for one step in a list");

void (*checks_steps[WORK_KINDS][STAGES][CHECKS_LIMIT + 1])(struct work *work);
bool checks_run_alone;

void checks_start(void)
{
    unsigned counts[WORK_KINDS][STAGES] = {0};
    for (const struct check *const *check = table; check < table + LENGTH(table); check++) {
        if ((*check)->is_on && !(*check)->is_on())
            continue;
        checks_run_alone |= (*check)->runs_alone;
        for (size_t i = 0; i < LENGTH((*check)->steps); i++) {
            __auto_type step = (*check)->steps[i];
            for (unsigned kinds = step.kinds; kinds; kinds &= kinds - 1) {
                int kind = __builtin_ctz(kinds);
                checks_steps[kind][step.stage][counts[kind][step.stage]++] = step.take;
            }
        }
    }
}

void checks_tell(enum work_kind kind, struct stream *stream)
{
    checks_run(BEFORE, &(struct work){.kind = kind, .stream = stream});
}

void checks_meet_node(CUfunction function)
{
    struct context *context = function && checks_want(WORK_NODE, BEFORE) ? context_current() : NULL;
    if (context && context_alive(context))
        checks_run(BEFORE, &(struct work){.kind = WORK_NODE,
                                          .context = context,
                                          .call = &(struct launch_call){.function = function},
                                          .kernel = modules_kernel(function)});
}

void checks_end(struct context *context)
{
    checks_run(DONE, &(struct work){.kind = WORK_END, .context = context});
}
