/* Adds nodes to a graph, and reads and changes their parameters. */
#include "sim.h"

CUresult node_check(CUgraphNode node, CUgraphNodeType type)
{
    return REQUIRE(node && node->work.type == type, INVALID_VALUE);
}

CUresult node_set_kernel(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    struct work work;
    return node_check(node, CU_GRAPH_NODE_TYPE_KERNEL)
               ?: kernel_prepare(&work, launch) ?: DO(node->work = work);
}

CUresult node_set_copy(CUgraphNode node, const CUDA_MEMCPY3D *copy)
{
    return node_check(node, CU_GRAPH_NODE_TYPE_MEMCPY)
               ?: copy_check(copy, context_current()) ?: DO(node->work.copy = *copy);
}

CUresult node_set_fill(CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *fill)
{
    return node_check(node, CU_GRAPH_NODE_TYPE_MEMSET)
               ?: fill_check(fill, context_current()) ?: DO(node->work.fill = *fill);
}

/* The arguments that it points to belong to the node. */
static CUDA_KERNEL_NODE_PARAMS describe_kernel(CUgraphNode node)
{
    struct kernel_work *kernel = &node->work.kernel;
    const struct sim_kernel *code = kernel->function->code;
    const unsigned *grid = kernel->grid, *block = kernel->block;
    for (unsigned i = 0; i < code->argument_count; i++)
        node->arguments[i] = kernel->arguments + code->arguments[i].offset;
    return (CUDA_KERNEL_NODE_PARAMS){kernel->function, grid[0],  grid[1],  grid[2],
                                     block[0],         block[1], block[2], kernel->shared_bytes,
                                     node->arguments,  NULL,     NULL,     NULL};
}

/* Where a new node goes. */
struct place {
    CUgraphNode *node;
    CUgraph graph;
    struct node_set dependencies;
};

#define PLACE_PARAMETERS CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count
#define PLACE ((struct place){node, graph, {(CUgraphNode *)after, count}})
#define WORK(name, ...) (&(struct work){.type = CU_GRAPH_NODE_TYPE_##name, __VA_ARGS__})

static CUresult add(struct place place, const struct work *work)
{
    for (size_t i = 0; i < place.dependencies.count; i++) {
        if (place.dependencies.nodes[i]->graph != place.graph)
            return CUDA_ERROR_INVALID_VALUE;
    }
    return REQUIRE(place.graph, INVALID_VALUE)
               ?: ANSWER(place.node, graph_add(place.graph, &place.dependencies, work));
}

static CUresult add_kernel(struct place place, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    struct work work;
    return kernel_prepare(&work, launch) ?: add(place, &work);
}

API(cuGraphAddEmptyNode, (PLACE_PARAMETERS), add(PLACE, WORK(EMPTY, )))
API(cuGraphAddKernelNode_v2, (PLACE_PARAMETERS, const CUDA_KERNEL_NODE_PARAMS *launch),
    add_kernel(PLACE, launch))
API(cuGraphAddMemcpyNode, (PLACE_PARAMETERS, const CUDA_MEMCPY3D *copy, CUcontext context),
    copy_check(copy, context) ?: add(PLACE, WORK(MEMCPY, .copy = *copy)))
API(cuGraphAddMemsetNode,
    (PLACE_PARAMETERS, const CUDA_MEMSET_NODE_PARAMS *fill, CUcontext context),
    fill_check(fill, context) ?: add(PLACE, WORK(MEMSET, .fill = *fill)))
API(cuGraphAddHostNode, (PLACE_PARAMETERS, const CUDA_HOST_NODE_PARAMS *host),
    add(PLACE, WORK(HOST, .host = {.function = host->fn, .data = host->userData})))
API(cuGraphAddChildGraphNode, (PLACE_PARAMETERS, CUgraph child),
    REQUIRE(child, INVALID_VALUE) ?: add(PLACE, WORK(GRAPH, .graph = child)))

/* Of the calls for a node of any type, only the newest exist here, and only for kernels. */
#define KERNEL_OF(shape) ((const CUDA_KERNEL_NODE_PARAMS *)&(shape)->kernel)
API(cuGraphAddNode_v3,
    (CUgraphNode * node, CUgraph graph, const CUgraphNode *after,
     IGNORE const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *shape),
    REQUIRE(shape->type == CU_GRAPH_NODE_TYPE_KERNEL, NOT_SUPPORTED)
        ?: add_kernel(PLACE, KERNEL_OF(shape)))
API(cuGraphNodeSetParams_v2, (CUgraphNode node, CUgraphNodeParams *shape),
    REQUIRE(shape->type == CU_GRAPH_NODE_TYPE_KERNEL, NOT_SUPPORTED)
        ?: node_set_kernel(node, KERNEL_OF(shape)))

API(cuGraphNodeGetType, (CUgraphNode node, CUgraphNodeType *type),
    REQUIRE(node, INVALID_VALUE) ?: ANSWER(type, node->work.type))
API(cuGraphChildGraphNodeGetGraph, (CUgraphNode node, CUgraph *child),
    node_check(node, CU_GRAPH_NODE_TYPE_GRAPH) ?: ANSWER(child, node->work.graph))
API(cuGraphKernelNodeGetParams_v2, (CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *launch),
    node_check(node, CU_GRAPH_NODE_TYPE_KERNEL) ?: ANSWER(launch, describe_kernel(node)))
API(cuGraphMemcpyNodeGetParams, (CUgraphNode node, CUDA_MEMCPY3D *copy),
    node_check(node, CU_GRAPH_NODE_TYPE_MEMCPY) ?: ANSWER(copy, node->work.copy))
API(cuGraphMemsetNodeGetParams, (CUgraphNode node, CUDA_MEMSET_NODE_PARAMS *fill),
    node_check(node, CU_GRAPH_NODE_TYPE_MEMSET) ?: ANSWER(fill, node->work.fill))
API(cuGraphKernelNodeSetParams_v2, (CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch),
    node_set_kernel(node, launch))
API(cuGraphMemcpyNodeSetParams, (CUgraphNode node, const CUDA_MEMCPY3D *copy),
    node_set_copy(node, copy))
API(cuGraphMemsetNodeSetParams, (CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *fill),
    node_set_fill(node, fill))
