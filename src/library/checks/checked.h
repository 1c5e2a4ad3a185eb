/* Launches checked copies in the place of the program's kernels. Hold no lock unless one is named.
 */
#pragma once

#include "checks/arguments.h"
#include "evidence/replay.h"

/* What to launch in the program's place. It is good until this thread's next launch. */
struct checked_launch {
    const struct copy *copy; /* NULL if the original is to run */
    CUfunction function;
    void **parameters, **extra;
    bool is_checkable, is_complete;
};

/* The three steps before a launch. The second needs the stream's lock and the state lock, and the
 * launch in the log. The third needs the stream's lock alone. */
void checked_choose(struct checked_launch *checked, const struct launch_call *call,
                    struct kernel *kernel, struct context *context, uint32_t stack);
void checked_describe(struct checked_launch *checked, const struct operation *launch);
void checked_finish(struct checked_launch *checked, struct stream *stream);

/* Exchanges the kernel and the arguments of the two. */
void checked_exchange(struct checked_launch *checked, struct launch_call *call);

/* Adds launches that the driver has taken to the coverage. */
void checked_count(uint64_t checkable, uint64_t checked);

/* Call it when a kernel is captured or put into a graph, while its caller can be seen. */
void checked_note_node(CUfunction function);

/* Gives the nodes of gpuguard's own copy of a graph their checked copies, with the bounds that hold
 * now. `handles` has its top-level nodes by rank. Returns whether there are any. */
bool checked_swap_nodes(struct replay *replay, const CUgraphNode *handles, struct context *context);

/* The same for one node, which the program has just changed, and in its executable graph too. */
void checked_swap_node(struct replay *replay, struct replay_node *node, CUgraphNode own,
                       CUgraphExec executable, CUgraphNode name, struct context *context);

/* The executable graph does not run copies after all. */
void checked_disown_nodes(struct replay *replay);
