/* A copy of an executable graph with a canary check after each kernel node. */
#include "graphs/instrumented.h"

#include "base/fatal.h"
#include "checks/table.h"
#include "heap/canaries.h"
#include "heap/nested.h"
#include "heap/scratch.h"

#include <stdlib.h>

enum { NODE_LIMIT = CANARY_COUNTERS / 2 };

/* Buffers that share an address within one capture share the last one's block. */
static struct allocation *tenant_for(struct allocation *allocation)
{
    while (allocation->later)
        allocation = allocation->later;
    return allocation;
}

static void add_task(struct instrumented_graph *instrumented, struct canary_launch *launch,
                     struct allocation *buffer, const struct stream *stream)
{
    struct allocation *tenant = tenant_for(buffer);
    if (launch->count == CANARY_TASKS || !allocation_live(tenant) ||
        !canaries_ready(stream, tenant) ||
        (tenant->facts.kind == ALLOCATION_DECLARED && !tenant->facts.is_pooled))
        return;
    struct canary_task task = canaries_task(tenant, 0);
    task.owner = (uintptr_t)buffer;
    for (uint32_t i = 0; i < launch->count; i++) {
        if (launch->tasks[i].address == task.address)
            return;
    }
    launch->tasks[launch->count++] = task;
    allocation_hold_for_graph(instrumented->buffers[instrumented->buffer_count++] = tenant);
}

/* The checks of the tensors that the node's own capture made. */
static void add_pooled_tasks(struct canary_launch *launch, const struct replay_node *node)
{
    const struct operation *work = &node->launch;
    for (uint32_t k = 0; work->kernel && work->kernel->selected && k < work->buffer_count; k++) {
        struct canary_task *task = &launch->tasks[launch->count];
        if (launch->count < CANARY_TASKS &&
            (pooled_task_in_graph(work->buffers[k], node->round, task) ||
             scratch_task(work->buffers[k], node->newest_id, task)))
            launch->count++;
    }
}

/* `after` may be NULL. */
static CUresult add_kernel(CUgraphNode *node, CUgraph graph, CUgraphNode after, CUfunction kernel,
                           uint32_t blocks, uint32_t threads, void *parameter)
{
    CUDA_KERNEL_NODE_PARAMS shape = {
        .func = kernel,
        .gridDimX = blocks,
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = threads,
        .blockDimY = 1,
        .blockDimZ = 1,
        .kernelParams = (void *[]){parameter},
    };
    return DRIVER(
        cuGraphAddKernelNode_v2(node, graph, after ? &after : NULL, after != NULL, &shape));
}

static CUresult add_canary_node(CUgraphNode *node, CUgraph graph, CUgraphNode after,
                                struct canary_launch *launch, const struct context *context)
{
    return add_kernel(node, graph, after, context->canary_kernel, most(launch->count, 1),
                      CANARY_THREADS, launch);
}

static CUresult add_check(struct instrumented_graph *instrumented, const struct replay *replay,
                          uint32_t place, CUgraph graph, CUgraphNode node, CUgraphNode *check,
                          struct stream *stream)
{
    const struct context *context = stream->context;
    uint64_t counter = (instrumented->counters + place) % CANARY_COUNTERS;
    __atomic_store_n(&context->mailbox->counters[counter], 0, __ATOMIC_RELAXED);
    struct canary_launch launch = {
        .mailbox = context->mailbox_address,
        .tag = REPLAY_TAG | replay->serial << REPLAY_INDEX_BITS | place,
        .counter = context->mailbox_address + offsetof(struct canary_mailbox, counters) +
                   counter * sizeof(uint32_t),
        .stream = CANARY_NO_STREAM,
    };
    const struct operation *work = &replay->nodes[place].launch;
    add_pooled_tasks(&launch, &replay->nodes[place]);
    for (uint32_t k = 0; work->kernel && work->kernel->selected && k < work->buffer_count; k++)
        add_task(instrumented, &launch, work->buffers[k], stream);
    return add_canary_node(check, graph, node, &launch, context);
}

/* A node of the graph that is being built. */
struct site {
    CUgraph graph;
    CUgraphNode node;
    CUgraphNode first, last; /* of it and the nodes that have been put around it */
    CUgraph child;
    CUgraphNode *inner; /* the child's nodes before any check was added */
    size_t inner_count;
};

/* The driver cannot find a node of a child graph in a clone, but lists them in the same order. */
static CUresult locate(struct site *sites, const struct replay_node *node, struct site *site,
                       CUgraph graph, const CUgraphNode *copies)
{
    CUresult result = CUDA_ERROR_NOT_FOUND;
    if (node->outer == REPLAY_TOP) {
        site->graph = graph;
        result = DRIVER(cuGraphNodeFindInClone(&site->node, copies[node->rank], graph));
    } else if (node->rank < sites[node->outer].inner_count) {
        site->graph = sites[node->outer].child;
        site->node = sites[node->outer].inner[node->rank];
        result = CUDA_SUCCESS;
    }
    if (!result && node->type == CU_GRAPH_NODE_TYPE_GRAPH) {
        result = DRIVER(cuGraphChildGraphNodeGetGraph(site->node, &site->child));
        site->inner = result ? NULL : driver_graph_nodes(site->child, &site->inner_count);
    }
    return result;
}

/* Other tensors may have had the red zones of the node's own, so those are written just before it.
 */
static CUresult add_arming(const struct replay_node *node, struct site *site,
                           const struct context *context)
{
    struct canary_launch launch = {.mailbox = context->mailbox_address, .stream = CANARY_NO_STREAM};
    add_pooled_tasks(&launch, node);
    if (!launch.count)
        return CUDA_SUCCESS;
    for (uint32_t i = 0; i < launch.count; i++)
        launch.tasks[i].address |= CANARY_ARM;
    CUgraphNode next = site->first;
    return add_canary_node(&site->first, site->graph, NULL, &launch, context)
               ?: DRIVER(cuGraphAddDependencies(site->graph, &site->first, &next, 1));
}

static CUresult add_escort(struct site *site, const struct escort *escort)
{
    static const CUgraphEdgeData early = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                          .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    CUgraphNode before = NULL;
    CUresult result = CUDA_SUCCESS;
    bool holds = false;
    for (size_t i = 0; i < escort->count && !result; i++) {
        const struct escort_kernel *each = &escort->kernels[i];
        CUgraphNode *end = each->place == ESCORT_AFTER ? &site->last : &before;
        result = add_kernel(end, site->graph, *end, each->function, each->blocks, each->threads,
                            each->parameter);
        site->first = site->first == site->node && before ? before : site->first;
        holds |= each->place == ESCORT_HOLD;
    }
    if (result || !before)
        return result;
    return DRIVER(
        cuGraphAddDependencies_v2(site->graph, &before, &site->node, holds ? &early : NULL, 1));
}

/* An edge that goes round a check would make a chain look branched. The driver then spreads the
 * graph over streams of its own, which cost memory and slow every wait for the context. */
static bool remove_edges_into(const struct site *site, size_t count)
{
    CUgraphNode *from = calloc_or_die(2 * count, sizeof(CUgraphNode)), *to = from + count;
    CUgraphEdgeData *data = calloc_or_die(count, sizeof *data);
    for (size_t i = 0; i < count; i++)
        to[i] = site->node;
    bool removed = count &&
                   !DRIVER(cuGraphNodeGetDependencies_v2(site->node, from, data, &count)) &&
                   !DRIVER(cuGraphRemoveDependencies_v2(site->graph, from, to, data, count));
    free(data);
    free(from);
    return removed;
}

/* Makes the site follow all that was put around the earlier one, unless an old edge does that. */
static CUresult follow(const struct site *earlier, const struct site *site, bool has_edge)
{
    if (has_edge && earlier->last == earlier->node && site->first == site->node)
        return CUDA_SUCCESS;
    return DRIVER(cuGraphAddDependencies(site->graph, &earlier->last, &site->first, 1));
}

/* Nodes that take turns follow the one before them in their own graph, which implies the rest. */
static CUresult link_node(const struct site *sites, const struct replay *replay, uint32_t place,
                          bool has_edges)
{
    const struct replay_node *node = &replay->nodes[place];
    CUresult result = CUDA_SUCCESS;
    if (!replay->takes_turns) {
        for (uint32_t k = 0; k < node->after_count && !result; k++)
            result = follow(&sites[node->after[k]], &sites[place], has_edges);
        return result;
    }
    uint32_t before = place;
    while (before && replay->nodes[before - 1].outer != node->outer)
        before--;
    bool has_edge = false;
    for (uint32_t k = 0; has_edges && k < node->after_count; k++)
        has_edge |= node->after[k] == before - 1;
    return before ? follow(&sites[before - 1], &sites[place], has_edge) : CUDA_SUCCESS;
}

static CUresult surround(struct instrumented_graph *instrumented, struct replay *replay,
                         struct site *sites, uint32_t place, struct stream *stream)
{
    const struct replay_node *node = &replay->nodes[place];
    struct site *site = &sites[place];
    struct escort escort = {0};
    checks_run(BEFORE, &(struct work){.kind = WORK_ESCORT,
                                      .context = stream->context,
                                      .replay = replay,
                                      .node = node,
                                      .escort = &escort});
    bool has_edges = !remove_edges_into(site, node->after_count);
    site->first = site->last = site->node;
    CUresult result = add_escort(site, &escort);
    escort_release(&escort);
    result = result ?: add_arming(node, site, stream->context) ?: link_node(sites, replay, place, has_edges);
    if (result || !replay_node_is_checked(node))
        return result;
    return add_check(instrumented, replay, place, site->graph, site->last, &site->last, stream);
}

static CUresult add_checks(struct instrumented_graph *instrumented, struct replay *replay,
                           CUgraph graph, const CUgraphNode *copies, struct stream *stream)
{
    struct site *sites = calloc_or_die(replay->node_count, sizeof *sites);
    CUresult result = CUDA_SUCCESS;
    for (uint32_t place = 0; place < replay->node_count && !result; place++)
        result = locate(sites, &replay->nodes[place], &sites[place], graph, copies)
                     ?: surround(instrumented, replay, sites, place, stream);
    for (uint32_t place = 0; place < replay->node_count; place++)
        free(sites[place].inner);
    free(sites);
    return result;
}

bool instrumented_build(struct instrumented_graph *instrumented, struct replay *replay,
                        CUgraph own_copy, const CUgraphNode *copies, unsigned long long flags,
                        struct stream *stream)
{
    CUgraph graph;
    if (replay->node_count > NODE_LIMIT || DRIVER(cuGraphClone(&graph, own_copy)) != CUDA_SUCCESS)
        return false;
    size_t mentions = 0;
    for (uint32_t i = 0; i < replay->node_count; i++)
        mentions += replay->nodes[i].launch.buffer_count;
    *instrumented = (struct instrumented_graph){
        .context = stream->context,
        .buffers = calloc_or_die(mentions, sizeof(struct allocation *)),
        .counters = stream->context->counters_taken,
    };
    stream->context->counters_taken += replay->node_count;

    ENTER_CONTEXT(stream->context);
    RELAX_CAPTURE_MODE;
    CUresult result = add_checks(instrumented, replay, graph, copies, stream);
    if (result == CUDA_SUCCESS)
        result = DRIVER(
            cuGraphInstantiateWithFlags(&instrumented->executable, graph,
                                        flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY));
    DRIVER(cuGraphDestroy(graph));
    if (result != CUDA_SUCCESS) {
        instrumented->executable = NULL;
        instrumented_destroy(instrumented);
    }
    return result == CUDA_SUCCESS;
}

bool instrumented_claim(struct instrumented_graph *instrumented, struct stream *stream)
{
    if (!instrumented->executable || instrumented->context != stream->context ||
        stream->context->counters_taken - instrumented->counters > CANARY_COUNTERS)
        return false;
    struct fence fence = fence_next(stream);
    for (size_t i = 0; i < instrumented->buffer_count; i++) {
        struct allocation *buffer = instrumented->buffers[i];
        if (!allocation_live(buffer) || !canaries_claim(buffer, fence))
            return false;
    }
    return true;
}

void instrumented_destroy(struct instrumented_graph *instrumented)
{
    if (instrumented->executable && !instrumented->context->ended)
        DRIVER(cuGraphExecDestroy(instrumented->executable));
    for (size_t i = 0; i < instrumented->buffer_count; i++)
        allocation_drop_for_graph(instrumented->buffers[i]);
    free(instrumented->buffers);
    *instrumented = (struct instrumented_graph){0};
}
