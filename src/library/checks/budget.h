/* Decides which launches --thorough-budget spends its time on. Callers take turns. Times are in
 * nanoseconds, by a clock that does not go back. */
#pragma once

#include "checks/arguments.h"

/* What a launch has in common with others. */
struct budget_request {
    uint64_t site;      /* a hash of its kernel and its call stack */
    uint64_t remainder; /* and of those with its buffers' sizes, modulo what a block can cover */
    bool is_own;        /* the kernel is the program's, and not a library's */
};

/* Hold no lock. This one needs no turn. */
struct budget_request budget_describe(const struct launch_call *call, struct kernel *kernel,
                                      uint32_t stack);

/* Which savings pay for a check. */
enum budget_grant { BUDGET_REFUSED, BUDGET_COMMON, BUDGET_RESERVE };
enum budget_grant budget_ask(const struct budget_request *request, uint64_t now);

/* The launch is being checked, so its like is no longer new. */
void budget_note_checked(const struct budget_request *request);

/* Time that went on checks, or on patching and unpatching for them. */
void budget_charge(enum budget_grant grant, uint64_t time);
