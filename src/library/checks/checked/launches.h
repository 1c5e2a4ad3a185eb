/* Launches checked copies in the place of the program's kernels, outside graphs. */
#pragma once

#include "checks/checked/watch.h"
#include "evidence/arguments.h"

/* What to launch in the program's place. It is good until this thread's next launch. */
struct checked_launch {
    const struct copy *copy; /* NULL if the original is to run */
    CUfunction function;
    void **parameters, **extra;
    bool is_checkable, is_complete;
    bool is_sure; /* to be complete, as is known once it has been chosen */
};

/* The three steps before a launch. The last two come with the stream held, and the launch in the
 * log. */
void checked_choose(struct checked_launch *checked, const struct launch_call *call,
                    struct kernel *kernel, struct context *context, uint32_t stack);
void checked_describe(struct checked_launch *checked, const struct operation *launch);
void checked_finish(struct checked_launch *checked, const struct operation *launch,
                    struct watch *watch, struct stream *stream);

/* Exchanges the kernel and the arguments of the two. */
void checked_exchange(struct checked_launch *checked, struct launch_call *call);
