/* Takes work through the checks that are on. */
#pragma once

#include "checks/check.h"

enum { CHECKS_LIMIT = 23 };

/* Each list ends with NULL. */
extern void (*checks_steps[WORK_KINDS][STAGES][CHECKS_LIMIT + 1])(struct work *work);
extern bool checks_run_alone;

void checks_start(void);

/* Whether it is worth describing such work. */
static inline bool checks_want(enum work_kind kind, enum stage stage)
{
    return checks_steps[kind][stage][0];
}

/* Returns the work's refusal, after which no step is taken. */
static inline CUresult checks_run(enum stage stage, struct work *work)
{
    for (__auto_type step = checks_steps[work->kind][stage];
         *step && !(stage == BEFORE && work->refusal); step++)
        (*step)(work);
    return work->refusal;
}

/* For the kinds of work that have no more than a stream, which may be NULL. */
void checks_tell(enum work_kind kind, struct stream *stream);

/* The function, which may be NULL, is about to be a graph's node in the current context. */
void checks_meet_node(CUfunction function);

/* The context has ended, or with NULL the process. */
void checks_end(struct context *context);
