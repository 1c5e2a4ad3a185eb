/* Puts checked copies in the place of a graph's kernels. */
#include "checks/checked.h"

#include "base/fatal.h"
#include "checks/capture.h"
#include "checks/checked/added.h"
#include "checks/checked/choice.h"
#include "checks/checked/support.h"
#include "evidence/copy_records.h"
#include "model/modules.h"

#include <stdlib.h>

void checked_note_node(CUfunction function)
{
    struct context *context = function && checked_is_possible() ? context_current() : NULL;
    if (context && context_alive(context) && checked_in_use(context->device))
        copy_for(&(struct launch_call){.function = function}, modules_kernel(function), context,
                 false);
}

/* A node's checked copy, as the driver takes it. */
struct swap {
    CUDA_KERNEL_NODE_PARAMS shape;
    bool is_complete;
};

/* Nothing can bring a module's constants over between two nodes. If this returns true, free the
 * shape's parameters. */
static bool prepare(struct swap *swap, struct replay *replay, struct replay_node *node,
                    struct context *context)
{
    const struct operation *work = &node->launch;
    struct kernel *kernel = work->kernel;
    if (!kernel)
        return false;
    size_t size = work->argument_bytes;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, work->arguments, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &size, CU_LAUNCH_PARAM_END};
    bool wanted = kernel->selected && size == kernel->parameter_bytes && choice_takes_graphs();
    const struct copy *copy =
        copy_for(&(struct launch_call){.function = work->function, .extra = extra}, kernel, context,
                 wanted && !streams_wait_for_host_unlocked());
    node->checkable = copy->is_checkable;
    if (!wanted || !copy->function || copy->constants.size)
        return false;

    size_t list_bytes = (kernel->parameter_count + 1) * sizeof(void *);
    void **parameters = calloc_or_die(list_bytes + copy->facts.parameter_bytes, 1);
    struct copy_header *added = (struct copy_header *)((char *)parameters + list_bytes);
    added_list_parameters(parameters, kernel, work->arguments, added);
    state_lock();
    bool is_whole = added_describe(added, copy, work, node->round);
    state_unlock();
    added->ticket = replay->first_ticket + (uint32_t)(node - replay->nodes);
    added->never_skip = checked_faults_are_wanted();
    *swap = (struct swap){{copy->function, work->grid[0], work->grid[1], work->grid[2],
                           work->block[0], work->block[1], work->block[2], work->shared_bytes,
                           parameters, NULL, NULL, NULL},
                          is_whole && !copy->facts.gap && !copy->facts.follows_memory};
    return true;
}

static void count_nodes(struct replay *replay)
{
    replay->checkable_count = replay->checked_count = 0;
    for (uint32_t i = 0; i < replay->node_count; i++) {
        replay->checkable_count += replay->nodes[i].checkable;
        replay->checked_count += replay->nodes[i].checked;
    }
}

/* With no executable, only in gpuguard's own graph. */
static bool swap_node(struct replay *replay, struct replay_node *node, CUgraphNode own,
                      CUgraphExec executable, CUgraphNode name, struct context *context)
{
    struct swap swap;
    node->checked = false;
    if (!prepare(&swap, replay, node, context))
        return false;
    bool swapped =
        (!executable || !driver.cuGraphExecKernelNodeSetParams_v2(executable, name, &swap.shape)) &&
        !driver.cuGraphKernelNodeSetParams_v2(own, &swap.shape);
    node->checked = swapped && swap.is_complete;
    free(swap.shape.kernelParams);
    return swapped;
}

/* The driver lists the nodes of a child graph in the same order in every clone. */
static bool swap_level(struct replay *replay, uint32_t outer, const CUgraphNode *handles,
                       size_t count, struct context *context)
{
    bool any = false;
    for (uint32_t i = outer == REPLAY_TOP ? 0 : outer + 1; i < replay->node_count; i++) {
        struct replay_node *node = &replay->nodes[i];
        CUgraph child;
        if (node->outer != outer || node->rank >= count)
            continue;
        any |= swap_node(replay, node, handles[node->rank], NULL, NULL, context);
        if (node->type == CU_GRAPH_NODE_TYPE_GRAPH &&
            !driver.cuGraphChildGraphNodeGetGraph(handles[node->rank], &child)) {
            size_t inner_count;
            CUgraphNode *inner = capture_nodes(child, &inner_count);
            any |= swap_level(replay, i, inner, inner_count, context);
            free(inner);
        }
    }
    return any;
}

bool checked_swap_nodes(struct replay *replay, const CUgraphNode *handles, struct context *context)
{
    static _Atomic uint32_t tickets;
    if (!checked_in_use(context->device))
        return false;
    if (!replay->first_ticket)
        replay->first_ticket = FIRST_NODE_TICKET | atomic_fetch_add(&tickets, replay->node_count);
    bool any = swap_level(replay, REPLAY_TOP, handles, SIZE_MAX, context);
    count_nodes(replay);
    return any;
}

void checked_swap_node(struct replay *replay, struct replay_node *node, CUgraphNode own,
                       CUgraphExec executable, CUgraphNode name, struct context *context)
{
    if (!replay->first_ticket)
        return;
    replay->checkable_count -= node->checkable;
    replay->checked_count -= node->checked;
    swap_node(replay, node, own, executable, name, context);
    replay->checkable_count += node->checkable;
    replay->checked_count += node->checked;
}

void checked_disown_nodes(struct replay *replay)
{
    for (uint32_t i = 0; i < replay->node_count; i++)
        replay->nodes[i].checked = false;
    count_nodes(replay);
}
