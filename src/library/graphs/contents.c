/* Reads a graph's nodes, order and arguments into a replay. */
#include "graphs/contents.h"

#include "base/hash.h"
#include "checks/table.h"
#include "graphs/capture.h"
#include "model/modules.h"
#include "record/journal.h"
#include "stacks/stacks.h"

#include <stdlib.h>

struct vertex {
    CUgraphNode handle;
    uint32_t place;
    uint32_t before_count, unplaced;
    struct edge *in, *out;
    UT_hash_handle hh;
};

struct edge {
    struct vertex *from, *to;
    struct edge *next_in, *next_out;
    bool is_programmatic;
};

static void read_kernel(struct replay *replay, struct replay_node *node, CUgraphNode handle,
                        struct node_origin origin)
{
    CUDA_KERNEL_NODE_PARAMS shape = {0};
    if (DRIVER(cuGraphKernelNodeGetParams_v2(handle, &shape)) != CUDA_SUCCESS)
        return;
    CUfunction function = NODE_FUNCTION(shape);
    struct launch_call call =
        LAUNCH_CALL_OF(NULL, function, &shape, shape.kernelParams, shape.extra);
    call.captured = origin.tensors;
    checks_meet_node(function);
    struct kernel *kernel = modules_kernel(function);
    struct operation launch;
    uint64_t space[arguments_words(kernel)];
    arguments_describe(&launch, &call, kernel, space);
    launch.stack = origin.stack;
    launch.views = origin.views;
    launch.view_count = origin.view_count;
    node->round = origin.tensors ? origin.tensors->round : 0;
    replay_set_launch(node, &launch);
    replay->arming_count += origin.tensors && origin.tensors->count;
    replay->may_block |= kernel->may_block;
}

/* The node's source may have been set again since its capture, or never captured. */
static void sample_source(struct replay_node *node, struct sample *captured)
{
    struct span span = node->spans[0];
    bool fits = captured && captured->address == span.address && captured->length == span.length;
    sample_drop(node->source);
    node->source = fits ? sample_hold(captured) : sample_take(span);
}

static void read_transfer(struct replay_node *node, CUgraphNode handle, struct node_origin origin)
{
    CUDA_MEMCPY3D copy;
    CUDA_MEMSET_NODE_PARAMS fill;
    if (node->type == CU_GRAPH_NODE_TYPE_MEMCPY &&
        !DRIVER(cuGraphMemcpyNodeGetParams(handle, &copy))) {
        node->spans[0] = SOURCE_OF_3D(&copy);
        node->spans[1] = TARGET_OF_3D(&copy);
        sample_source(node, origin.source);
    } else if (node->type == CU_GRAPH_NODE_TYPE_MEMSET &&
               !DRIVER(cuGraphMemsetNodeGetParams(handle, &fill))) {
        struct box box = {fill.width * fill.elementSize, fill.height, 1, fill.pitch, 0};
        node->spans[0] = span_of_box(fill.dst, box, ACCESS_WRITE, true);
    }

    struct allocation *buffers[2];
    struct operation launch = {.kind = node->type == CU_GRAPH_NODE_TYPE_MEMCPY ? OPERATION_COPY
                                                                               : OPERATION_MEMSET,
                               .stack = origin.stack,
                               .buffers = buffers};
    for (int i = 0; i < 2; i++) {
        if (node->spans[i].length &&
            (buffers[launch.buffer_count] = heap_find(node->spans[i].address)))
            launch.buffer_count++;
    }
    replay_set_launch(node, &launch);
}

static void read_node(struct replay *replay, struct replay_node *node, CUgraphNode handle,
                      struct node_origin origin)
{
    node->newest_id = origin.newest_id;
    switch (node->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        read_kernel(replay, node, handle, origin);
        break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
    case CU_GRAPH_NODE_TYPE_MEMSET:
        read_transfer(node, handle, origin);
        break;
    case CU_GRAPH_NODE_TYPE_HOST:
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
        replay->may_block = true;
        break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
        replay->has_events = true;
        break;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
        journal_note("Kernels inside conditional graph nodes are guarded. " RECORD_IF_ERROR
                     " there, only a GPU core dump can name the kernel.");
        break;
    default:
        break;
    }
}

void graph_contents_reread_node(struct replay *replay, struct replay_node *node, CUgraphNode handle)
{
    read_node(replay, node, handle,
              (struct node_origin){stacks_capture(STACK_CALL), .newest_id = UINT64_MAX});
}

/* Edges have had data since CUDA 12.3, and only the newer call lists those that do. */
static CUresult get_edges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *data,
                          size_t *count)
{
    CUresult result = DRIVER(cuGraphGetEdges_v2(graph, from, to, data, count));
    return result == CUDA_ERROR_NOT_SUPPORTED ? DRIVER(cuGraphGetEdges(graph, from, to, count))
                                              : result;
}

/* Returns the edges, to free. */
static struct edge *link_vertices(CUgraph graph, struct vertex *vertices, size_t vertex_count)
{
    size_t count = 0;
    get_edges(graph, NULL, NULL, NULL, &count);
    CUgraphNode *from = calloc_or_die(2 * count, sizeof(CUgraphNode)), *to = from + count;
    CUgraphEdgeData *data = calloc_or_die(count, sizeof *data);
    struct edge *edges = calloc_or_die(count, sizeof *edges);
    if (count && get_edges(graph, from, to, data, &count) != CUDA_SUCCESS)
        count = 0;

    struct vertex *by_handle = NULL;
    for (size_t i = 0; i < vertex_count; i++)
        HASH_ADD_PTR(by_handle, handle, &vertices[i]);
    for (size_t i = count; i-- > 0;) {
        struct edge *edge = &edges[i];
        edge->from = HASH_AT(by_handle, handle, from[i]);
        edge->to = HASH_AT(by_handle, handle, to[i]);
        if (!edge->from || !edge->to)
            continue;
        edge->is_programmatic = data[i].type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
        edge->next_out = edge->from->out;
        edge->next_in = edge->to->in;
        edge->from->out = edge->to->in = edge;
        edge->to->unplaced = ++edge->to->before_count;
    }
    HASH_CLEAR(hh, by_handle);
    free(data);
    free(from);
    return edges;
}

static void read_graph(struct replay *replay, CUgraph graph, uint32_t outer, uint32_t stack,
                       uint32_t *places);

static void read_vertex(struct replay *replay, struct vertex *vertex, uint32_t rank, uint32_t outer,
                        uint32_t stack)
{
    replay->nodes = grow_or_die(replay->nodes, replay->node_count, sizeof *replay->nodes);
    struct replay_node *node = &replay->nodes[vertex->place = replay->node_count++];
    *node = (struct replay_node){.type = CU_GRAPH_NODE_TYPE_EMPTY, .outer = outer, .rank = rank};
    node->after = calloc_or_die(vertex->before_count, sizeof *node->after);
    for (const struct edge *edge = vertex->in; edge; edge = edge->next_in) {
        node->after[node->after_count++] = edge->from->place;
        node->ahead = edge->is_programmatic ? edge->from->place + 1 : node->ahead;
    }
    DRIVER(cuGraphNodeGetType(vertex->handle, &node->type));
    if (node->type == CU_GRAPH_NODE_TYPE_KERNEL)
        node->number = ++replay->kernel_count;

    struct node_origin origin = {stack, .newest_id = UINT64_MAX};
    capture_origin(vertex->handle, &origin);
    read_node(replay, node, vertex->handle, origin);
    CUgraph child;
    if (node->type == CU_GRAPH_NODE_TYPE_GRAPH &&
        !DRIVER(cuGraphChildGraphNodeGetGraph(vertex->handle, &child)))
        read_graph(replay, child, vertex->place, origin.stack, NULL);
}

/* `places`, if given, gets the place of the node of each rank. */
static void read_graph(struct replay *replay, CUgraph graph, uint32_t outer, uint32_t stack,
                       uint32_t *places)
{
    size_t count, ready_count = 0;
    CUgraphNode *handles = driver_graph_nodes(graph, &count);
    struct vertex *vertices = calloc_or_die(count, sizeof *vertices);
    struct vertex **ready = calloc_or_die(count, sizeof(struct vertex *));
    for (size_t i = 0; i < count; i++)
        vertices[i].handle = handles[i];
    struct edge *edges = link_vertices(graph, vertices, count);

    for (size_t i = 0; i < count; i++) {
        if (vertices[i].unplaced == 0)
            ready[ready_count++] = &vertices[i];
    }
    for (size_t i = 0; i < ready_count; i++) {
        read_vertex(replay, ready[i], (uint32_t)(ready[i] - vertices), outer, stack);
        for (const struct edge *edge = ready[i]->out; edge; edge = edge->next_out) {
            if (--edge->to->unplaced == 0)
                ready[ready_count++] = edge->to;
        }
    }
    for (size_t i = 0; places && i < count; i++)
        places[i] = vertices[i].place;
    free(edges);
    free(ready);
    free(vertices);
    free(handles);
}

struct graph_contents graph_contents_read(CUgraph graph, uint32_t stack)
{
    struct graph_contents contents = {.replay = calloc_or_die(1, sizeof *contents.replay)};
    contents.handles = driver_graph_nodes(graph, &contents.count);
    contents.places = calloc_or_die(contents.count, sizeof *contents.places);
    read_graph(contents.replay, graph, REPLAY_TOP, stack, contents.places);
    replay_register(contents.replay);
    return contents;
}

void graph_contents_release(struct graph_contents *contents)
{
    replay_retire(contents->replay);
    free(contents->handles);
    free(contents->places);
}
