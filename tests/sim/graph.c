/* Graphs: their nodes, edges, clones and user objects. */
#include "sim.h"

struct CUuserObject_st {
    CUhostFn destroy;
    void *data;
    unsigned references;
};

/* One count of a user object, held by a graph. */
struct reference {
    CUuserObject object;
    struct reference *next;
};

static CUgraph graphs;

/* As on the real driver, the destructor runs on a thread of its own. */
static void *destroy_object(void *argument)
{
    CUuserObject object = argument;
    object->destroy(object->data);
    free(object);
    return NULL;
}

static CUuserObject create_object(void *data, CUhostFn destroy, unsigned references)
{
    CUuserObject object = sim_new(sizeof *object);
    *object = (struct CUuserObject_st){destroy, data, references};
    return object;
}

static void release_object(CUuserObject object, unsigned count)
{
    if ((object->references -= count) == 0)
        sim_spawn(destroy_object, object);
}

static void hold_object(CUgraph graph, CUuserObject object, unsigned count, bool move)
{
    object->references += move ? 0 : count;
    while (count--) {
        struct reference *reference = sim_new(sizeof *reference);
        reference->object = object;
        LL_PREPEND(graph->references, reference);
    }
}

bool node_set_has(const struct node_set *set, CUgraphNode node)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->nodes[i] == node)
            return true;
    }
    return false;
}

void node_set_add(struct node_set *set, CUgraphNode node)
{
    set->nodes = reallocarray(set->nodes, set->count + 1, sizeof node);
    if (!set->nodes)
        abort();
    set->nodes[set->count++] = node;
}

void node_set_clear(struct node_set *set)
{
    free(set->nodes);
    *set = (struct node_set){0};
}

CUgraph graph_new(void)
{
    CUgraph graph = sim_new(sizeof *graph);
    DL_APPEND(graphs, graph);
    return graph;
}

CUgraphNode graph_add(CUgraph graph, const struct node_set *dependencies, const struct work *work)
{
    CUgraphNode node = sim_new(sizeof *node);
    node->graph = graph;
    node->id = sim_next_id();
    work_copy(&node->work, work);
    for (size_t i = 0; i < dependencies->count; i++)
        node_set_add(&node->dependencies, dependencies->nodes[i]);
    node_set_add(&graph->nodes, node);
    return node;
}

CUgraph graph_clone(CUgraph graph)
{
    CUgraph clone = graph_new();
    for (size_t i = 0; i < graph->nodes.count; i++) {
        CUgraphNode node = graph->nodes.nodes[i];
        node->clone = graph_add(clone, &node->dependencies, &node->work);
        node->clone->original = node->id;
        node->clone->disabled = node->disabled;
    }
    for (size_t i = 0; i < clone->nodes.count; i++) {
        struct node_set *dependencies = &clone->nodes.nodes[i]->dependencies;
        for (size_t j = 0; j < dependencies->count; j++)
            dependencies->nodes[j] = dependencies->nodes[j]->clone;
    }
    for (struct reference *held = graph->references; held; held = held->next)
        hold_object(clone, held->object, 1, false);
    return clone;
}

/* Looks inside child graphs too. */
CUgraphNode graph_find_clone(CUgraph clone, CUgraphNode original)
{
    CUgraphNode found = NULL;
    for (size_t i = 0; original && !found && i < clone->nodes.count; i++) {
        CUgraphNode node = clone->nodes.nodes[i];
        if (node->original == original->id)
            found = node;
        else if (node->work.type == CU_GRAPH_NODE_TYPE_GRAPH)
            found = graph_find_clone(node->work.graph, original);
    }
    return found;
}

bool graph_is_leaf(CUgraphNode node)
{
    const struct node_set *all = &node->graph->nodes;
    for (size_t i = 0; i < all->count; i++) {
        if (node_set_has(&all->nodes[i]->dependencies, node))
            return false;
    }
    return true;
}

void graph_free(CUgraph graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        CUgraphNode node = graph->nodes.nodes[i];
        work_clear(&node->work);
        node_set_clear(&node->dependencies);
        free(node);
    }
    struct reference *held, *following;
    LL_FOREACH_SAFE (graph->references, held, following) {
        release_object(held->object, 1);
        free(held);
    }
    node_set_clear(&graph->nodes);
    DL_DELETE(graphs, graph);
    free(graph);
}

static CUresult check(CUgraph graph)
{
    return REQUIRE(graph, INVALID_VALUE);
}

/* A graph with memory nodes cannot be cloned. */
static CUresult check_clonable(CUgraph graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        CUgraphNodeType type = graph->nodes.nodes[i]->work.type;
        if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE)
            return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

static void list_nodes(const struct node_set *set, CUgraphNode *nodes, size_t *count)
{
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < set->count ? set->nodes[i] : NULL;
    if (!nodes || *count > set->count)
        *count = set->count;
}

static void list_edges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *data,
                       size_t *count)
{
    size_t listed = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        CUgraphNode node = graph->nodes.nodes[i];
        for (size_t j = 0; j < node->dependencies.count && (!from || listed < *count); j++) {
            if (from) {
                from[listed] = node->dependencies.nodes[j];
                to[listed] = node;
            }
            if (data)
                data[listed] = (CUgraphEdgeData){0};
            listed++;
        }
    }
    *count = listed;
}

static CUresult add_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                          size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (from[i]->graph != graph || to[i]->graph != graph || from[i] == to[i] ||
            node_set_has(&to[i]->dependencies, from[i]))
            return CUDA_ERROR_INVALID_VALUE;
        node_set_add(&to[i]->dependencies, from[i]);
    }
    return CUDA_SUCCESS;
}

static CUresult list_edges_into(CUgraphNode node, CUgraphNode *from, size_t *count)
{
    size_t room = from ? *count : 0;
    *count = node->dependencies.count;
    for (size_t i = 0; i < room && i < *count; i++)
        from[i] = node->dependencies.nodes[i];
    return CUDA_SUCCESS;
}

static CUresult remove_edges(const CUgraphNode *from, const CUgraphNode *to, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct node_set *set = &to[i]->dependencies;
        size_t place = 0;
        while (place < set->count && set->nodes[place] != from[i])
            place++;
        if (place == set->count)
            return CUDA_ERROR_INVALID_VALUE;
        set->nodes[place] = set->nodes[--set->count];
    }
    return CUDA_SUCCESS;
}

API(cuGraphNodeGetDependencies_v2,
    (CUgraphNode node, CUgraphNode *from, IGNORE CUgraphEdgeData *data, size_t *count),
    list_edges_into(node, from, count))
API(cuGraphRemoveDependencies_v2,
    (CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
     IGNORE const CUgraphEdgeData *data, size_t count),
    check(graph) ?: remove_edges(from, to, count))
API(cuGraphCreate, (CUgraph * graph, IGNORE unsigned flags), ANSWER(graph, graph_new()))
API(cuGraphDestroy, (CUgraph graph), check(graph) ?: DO(graph_free(graph)))
API(cuGraphClone, (CUgraph *clone, CUgraph graph),
    check(graph) ?: check_clonable(graph) ?: ANSWER(clone, graph_clone(graph)))
API(cuGraphNodeFindInClone, (CUgraphNode *node, CUgraphNode original, CUgraph clone),
    check(clone) ?: ANSWER(node, graph_find_clone(clone, original)) ?: REQUIRE(*node, INVALID_VALUE))
API(cuGraphGetNodes, (CUgraph graph, CUgraphNode *nodes, size_t *count),
    check(graph) ?: DO(list_nodes(&graph->nodes, nodes, count)))
API(cuGraphGetEdges, (CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count),
    check(graph) ?: DO(list_edges(graph, from, to, NULL, count)))
API(cuGraphGetEdges_v2,
    (CUgraph graph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *data, size_t *count),
    check(graph) ?: DO(list_edges(graph, from, to, data, count)))
API(cuGraphAddDependencies,
    (CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count),
    add_edges(graph, from, to, count))
API(cuGraphAddDependencies_v2,
    (CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
     IGNORE const CUgraphEdgeData *data, size_t count),
    add_edges(graph, from, to, count))
API(cuUserObjectCreate,
    (CUuserObject * object, void *data, CUhostFn destroy, unsigned count, unsigned flags),
    REQUIRE(destroy &&count &&flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, INVALID_VALUE)
        ?: ANSWER(object, create_object(data, destroy, count)))
API(cuUserObjectRetain, (CUuserObject object, unsigned count), DO(object->references += count))
API(cuUserObjectRelease, (CUuserObject object, unsigned count), DO(release_object(object, count)))
API(cuGraphRetainUserObject, (CUgraph graph, CUuserObject object, unsigned count, unsigned flags),
    check(graph) ?: DO(hold_object(graph, object, count, flags == CU_GRAPH_USER_OBJECT_MOVE)))
