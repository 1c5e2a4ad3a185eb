/* --thorough: has the Compute Sanitizer API patch the program's kernels. Hold no lock
 * unless one is named. */
#pragma once

#include "checks/arguments.h"
#include "checks/budget.h"

/* Call it before each cuInit of the driver's. Stops the process if --thorough cannot work. */
void thorough_attach(void);

struct thorough_launch {
    bool checked; /* it runs with the patches */
    enum budget_grant grant;
    uint64_t began; /* when the budget began to pay for it */
};

/* The three steps of a launch: before the driver's call, after it, and after any wait for it. No
 * module's patches change between the first two. */
struct thorough_launch thorough_prepare_launch(const struct launch_call *call,
                                               struct kernel *kernel, struct context *context,
                                               uint32_t stack);
void thorough_launch_made(void); /* the stream's lock may be held */
void thorough_finish_launch(const struct thorough_launch *launch);

/* Call it before a capture begins. It does nothing without --thorough-budget. */
void thorough_before_capture(struct context *context);

/* Call it before the kernel is captured. */
void thorough_prepare_capture(const struct launch_call *call, struct kernel *kernel,
                              struct context *context);

/* Call it with the stream's lock held, before a checked kernel or a graph is launched there. */
void thorough_update_table(struct stream *stream);

/* Call it before the function, which may be NULL, gets into an executable graph. It does nothing
 * without --thorough. */
void thorough_prepare_node(CUfunction function);
