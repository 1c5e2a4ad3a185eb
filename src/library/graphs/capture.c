/* Follows stream captures, and remembers where each node came from. */
#include "graphs/capture.h"

#include "base/hash.h"
#include "base/state.h"
#include "checks/table.h"
#include "heap/canaries.h"
#include "heap/graph_owner.h"
#include "stacks/stacks.h"

#include <pthread.h>
#include <stdlib.h>

struct known_node {
    CUgraphNode node;
    struct node_origin origin;
    UT_hash_handle hh;
};

static struct known_node *known_nodes;

/* The count rises while no other thread is queueing a check in the stream. */
void capture_beginning(struct stream *stream)
{
    if (stream) {
        checks_tell(WORK_SIGNAL, stream);
        stream_await_turn(stream);
        if (canaries_due(stream) || stream_owes_marker(stream))
            canaries_flush(stream, 0);
        pooled_end_round(NULL);
    }
    state.captures++;
    state_await_capture_turn();
}

/* Whether the stream has begun a capture, and not ended it. */
PART_OF(struct stream, bool, is_origin)

/* A thread's own stream goes when the thread does, with no call that could be hooked. */
static pthread_key_t capturing_thread;

static void end_with_thread(void *stream)
{
    STATE_ENTER;
    capture_ended(stream);
}

static void create_key(void)
{
    pthread_key_create(&capturing_thread, end_with_thread);
}

void capture_begun(struct stream *stream, bool succeeded)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!succeeded)
        capture_ended(NULL);
    if (!succeeded || !stream)
        return;
    *is_origin(stream) = true;
    if (stream->key.thread) {
        pthread_once(&once, create_key);
        pthread_setspecific(capturing_thread, stream);
    }
}

bool capture_disown(struct stream *stream)
{
    bool began = *is_origin(stream);
    *is_origin(stream) = false;
    return began;
}

void capture_ended(struct stream *stream)
{
    if (stream && stream->key.thread && *is_origin(stream))
        pthread_setspecific(capturing_thread, NULL);
    if (!stream || capture_disown(stream)) {
        pooled_end_round(NULL);
        state.captures--;
    }
}

void capture_forget_context(struct context *context)
{
    for (uint32_t i = 0; i < context->stream_count; i++)
        state.captures -= capture_disown(context->streams[i]);
}

static CUgraph capture_info(const struct stream *stream, CUgraphNode *last)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraph graph = NULL;
    const CUgraphNode *nodes = NULL;
    const CUgraphEdgeData *edges;
    size_t count = 0;
    if (!stream_capturing(stream))
        return NULL;
    if (DRIVER(cuStreamGetCaptureInfo_v3(stream->key.cu_stream, &status, NULL, &graph, &nodes,
                                         &edges, &count)) ==
        CUDA_ERROR_NOT_SUPPORTED) /* before CUDA 12.3 */
        DRIVER(cuStreamGetCaptureInfo_v2(stream->key.cu_stream, &status, NULL, &graph, &nodes,
                                         &count));
    *last = count == 1 ? nodes[0] : NULL;
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? graph : NULL;
}

CUgraph capture_graph(const struct stream *stream)
{
    return capture_info(stream, &(CUgraphNode){0});
}

static void let_go(struct node_origin origin)
{
    pooled_list_drop(origin.tensors);
    sample_drop(origin.source);
    free(origin.views);
}

static void remember(CUgraphNode node, struct node_origin origin)
{
    struct known_node *known = HASH_GET(known_nodes, node, node);
    pooled_list_hold(origin.tensors);
    sample_hold(origin.source);
    origin.views = views_copy(origin.views, origin.view_count);
    let_go(known->origin);
    known->origin = origin;
}

static void note_node(CUgraphNode node, struct node_origin origin)
{
    origin.stack = stacks_capture(STACK_CALL);
    origin.newest_id = allocation_newest_id();
    if (node)
        remember(node, origin);
    origin.views = NULL; /* they are the caller's */
    let_go(origin);
}

void capture_note_node(CUgraphNode node)
{
    note_node(node, (struct node_origin){0});
}

void capture_note_last_node(const struct stream *stream, struct pooled_list *tensors,
                            const struct operation *launch)
{
    CUgraphNode node = NULL;
    note_node(stream && capture_info(stream, &node) ? node : NULL,
              (struct node_origin){
                  .tensors = tensors, .views = launch->views, .view_count = launch->view_count});
}

void capture_note_transfer(const struct stream *stream, struct span source)
{
    CUgraphNode node = NULL;
    if (capture_info(stream, &node))
        note_node(node, (struct node_origin){.source = sample_take(source)});
}

bool capture_origin(CUgraphNode node, struct node_origin *origin)
{
    const struct known_node *known = HASH_AT(known_nodes, node, node);
    if (known)
        *origin = known->origin;
    return known != NULL;
}

static CUgraph child_of(CUgraphNode node)
{
    CUgraphNodeType type;
    CUgraph child;
    bool has_one = !DRIVER(cuGraphNodeGetType(node, &type)) && type == CU_GRAPH_NODE_TYPE_GRAPH &&
                   !DRIVER(cuGraphChildGraphNodeGetGraph(node, &child));
    return has_one ? child : NULL;
}

/* A clone lists its nodes in the order of the original. */
void capture_graph_cloned(CUgraph clone, CUgraph original)
{
    size_t count, copy_count;
    CUgraphNode *nodes = driver_graph_nodes(original, &count),
                *copies = driver_graph_nodes(clone, &copy_count);
    for (size_t i = 0; i < count && i < copy_count; i++) {
        struct node_origin origin;
        if (capture_origin(nodes[i], &origin))
            remember(copies[i], origin);
        capture_graph_embedded(copies[i], child_of(nodes[i]));
    }
    free(copies);
    free(nodes);
}

void capture_graph_embedded(CUgraphNode node, CUgraph original)
{
    CUgraph clone = original ? child_of(node) : NULL;
    if (clone)
        capture_graph_cloned(clone, original);
}

void capture_graph_destroyed(CUgraph graph)
{
    if (!graph)
        return;
    graph_owner_graph_destroyed(graph);
    size_t count;
    CUgraphNode *nodes = driver_graph_nodes(graph, &count);
    for (size_t i = 0; i < count; i++) {
        struct known_node *known = HASH_AT(known_nodes, node, nodes[i]);
        if (known) {
            HASH_DEL(known_nodes, known);
            let_go(known->origin);
            free(known);
        }
    }
    free(nodes);
}
