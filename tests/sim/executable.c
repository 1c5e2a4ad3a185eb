/* Instantiated graphs. Each is a clone, whose nodes remember the ones that they came from. */
#include "sim.h"

struct CUgraphExec_st {
    CUgraph graph;
    struct point last_launch; /* the next one waits for it, in whichever stream */
    struct CUgraphExec_st *prev, *next;
};

static CUgraphExec executables;

/* Its kernels fail if their patches change after this. */
static CUgraph fix_patches(CUgraph graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        struct work *work = &graph->nodes.nodes[i]->work;
        if (work->type == CU_GRAPH_NODE_TYPE_KERNEL)
            work->kernel.patch = work->kernel.function->module->shared->patch;
        else if (work->type == CU_GRAPH_NODE_TYPE_GRAPH)
            fix_patches(work->graph);
    }
    return graph;
}

static CUresult instantiate(CUgraphExec *executable, CUgraph graph)
{
    CUresult error = context_check() ?: REQUIRE(executable && graph, INVALID_VALUE);
    if (error)
        return error;
    *executable = sim_new(sizeof **executable);
    (*executable)->graph = fix_patches(graph_clone(graph));
    DL_APPEND(executables, *executable);
    return CUDA_SUCCESS;
}

static void destroy(CUgraphExec executable)
{
    graph_free(executable->graph);
    DL_DELETE(executables, executable);
    free(executable);
}

static CUresult check(CUgraphExec executable)
{
    return REQUIRE(executable, INVALID_VALUE);
}

/* The queued copy holds the graph's user objects until it has run. */
CUresult executable_launch(CUgraphExec executable, CUstream stream)
{
    return check(executable)
               ?: stream_find(&stream)
               ?: capture_refuse_wait(stream)
               ?: stream_submit_after(stream, &(struct work){CU_GRAPH_NODE_TYPE_GRAPH,
                                                       .graph = executable->graph}, &executable->last_launch);
}

/* Pairs nodes by position. The new ones answer to the handles of the graph that was instantiated.
 */
static bool take_identities(CUgraph next, CUgraph earlier)
{
    bool alike = next->nodes.count == earlier->nodes.count;
    for (size_t i = 0; alike && i < next->nodes.count; i++) {
        CUgraphNode a = next->nodes.nodes[i], b = earlier->nodes.nodes[i];
        a->original = b->original;
        a->disabled = b->disabled;
        alike = a->work.type == b->work.type && a->dependencies.count == b->dependencies.count &&
                (a->work.type != CU_GRAPH_NODE_TYPE_GRAPH ||
                 take_identities(a->work.graph, b->work.graph));
    }
    return alike;
}

static CUresult update(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo *outcome)
{
    CUgraph next = fix_patches(graph_clone(graph));
    *outcome = (CUgraphExecUpdateResultInfo){0};
    if (!take_identities(next, executable->graph)) {
        graph_free(next);
        outcome->result = CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
        return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    }
    graph_free(executable->graph);
    executable->graph = next;
    return CUDA_SUCCESS;
}

static CUresult set_enabled(CUgraphNode node, bool enabled)
{
    return REQUIRE(node, INVALID_VALUE) ?: DO(node->disabled = !enabled);
}

#define OWN(node) graph_find_clone(executable->graph, node)

API(cuGraphInstantiateWithFlags,
    (CUgraphExec * executable, CUgraph graph, IGNORE unsigned long long flags),
    instantiate(executable, graph))
API_PTSZ(cuGraphInstantiateWithParams,
         (CUgraphExec * executable, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *options),
         instantiate(executable, graph) ?: DO(options->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS))
API_PTSZ(cuGraphUpload, (CUgraphExec executable, CUstream stream),
         check(executable) ?: stream_find(&stream))
API(cuGraphExecDestroy, (CUgraphExec executable), check(executable) ?: DO(destroy(executable)))
API(cuGraphExecUpdate_v2,
    (CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo *outcome),
    check(executable) ?: update(executable, graph, outcome))
API(cuGraphExecKernelNodeSetParams_v2,
    (CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch),
    check(executable) ?: node_set_kernel(OWN(node), launch))
API(cuGraphExecMemcpyNodeSetParams,
    (CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D *copy, IGNORE CUcontext context),
    check(executable) ?: node_set_copy(OWN(node), copy))
API(cuGraphExecMemsetNodeSetParams,
    (CUgraphExec executable, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *fill,
     IGNORE CUcontext context),
    check(executable) ?: node_set_fill(OWN(node), fill))
API(cuGraphNodeSetEnabled, (CUgraphExec executable, CUgraphNode node, unsigned enabled),
    check(executable) ?: set_enabled(OWN(node), enabled))
