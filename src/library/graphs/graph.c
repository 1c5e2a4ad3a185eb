/* Follows the program's executable graphs through their updates and launches. */
#include "graphs/graph.h"

#include "base/hash.h"
#include "checks/canaries/schedule.h"
#include "checks/checked/nodes.h"
#include "graphs/contents.h"
#include "graphs/instrumented.h"
#include "graphs/turns.h"
#include "heap/canaries.h"
#include "heap/marks.h"
#include "record/journal.h"
#include "stacks/stacks.h"

#include <stdlib.h>

/* After these, a graph that keeps changing gets an instrumented graph less and less often. */
enum { EAGER_BUILDS = 8 };

struct graph {
    CUgraphExec executable;
    struct context *context;
    unsigned long long flags;
    struct graph_contents contents;
    CUgraphNode *names; /* the handles by which the program updates its nodes */
    CUgraph own_copy;   /* what the executable is now; NULL if that is not known */
    CUgraphNode *copies;
    struct checked_graph checked;
    struct instrumented_graph instrumented;
    uint64_t builds, replays;
    uint64_t verified_at;  /* counts the frees and marks before its last launch, */
    uint64_t described_at; /* and before the one that is being made */
    uint64_t freed_count;  /* of its nodes' buffers, when their checked copies got their bounds */
    struct fence last;
    struct order_stamp last_order;
    bool last_was_instrumented;
    CUevent instrumented_done; /* recorded after each launch of an instrumented graph */
    size_t last_named;
    UT_hash_handle hh;
};

static struct graph *graphs;

struct graph *graph_find(CUgraphExec executable)
{
    return HASH_AT(graphs, executable, executable);
}

static void drop_own_copy(struct graph *graph)
{
    instrumented_destroy(&graph->instrumented);
    if (graph->own_copy && !graph->context->ended)
        DRIVER(cuGraphDestroy(graph->own_copy));
    graph->own_copy = NULL;
}

static void note_not_instrumented(void)
{
    journal_note("Some graphs could not be given checks between their nodes. " RECORD_IF_ERROR
                 ", its report may list several nodes.");
}

/* A graph that the device can launch may launch itself, and has to stay the one that it is. */
static void read_graph(struct graph *graph, CUgraph source)
{
    graph->contents = graph_contents_read(source, stacks_capture(STACK_CALL));
    graph->copies = calloc_or_die(graph->contents.count, sizeof(CUgraphNode));
    graph->checked = (struct checked_graph){
        .replay = graph->contents.replay, .context = graph->context, .last = &graph->last};
    graph->verified_at = graph->freed_count = 0;
    if (graph->flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH ||
        DRIVER(cuGraphClone(&graph->own_copy, source)) != CUDA_SUCCESS) {
        graph->own_copy = NULL;
        note_not_instrumented();
    }
    for (size_t i = 0; graph->own_copy && i < graph->contents.count; i++)
        DRIVER(
            cuGraphNodeFindInClone(&graph->copies[i], graph->contents.handles[i], graph->own_copy));
}

/* The executable graph then runs checked copies, and so does any instrumented one. No call shows
 * the program what an executable graph holds. */
static void swap_kernels(struct graph *graph)
{
    if (!graph->own_copy || !nodes_swap_all(&graph->checked, graph->copies))
        return;
    instrumented_destroy(&graph->instrumented);
    CUgraphExecUpdateResultInfo outcome;
    if (DRIVER(cuGraphExecUpdate_v2(graph->executable, graph->own_copy, &outcome))) {
        nodes_disown(&graph->checked);
        journal_note(
            "Some graphs could not be given checked copies of their kernels. Try --thorough.");
    }
}

static void unread_graph(struct graph *graph)
{
    drop_own_copy(graph);
    nodes_release(&graph->checked);
    graph_contents_release(&graph->contents);
    free(graph->copies);
}

void graph_instantiated(CUgraphExec executable, CUgraph source, unsigned long long flags)
{
    graph_destroyed(executable);
    struct context *context = context_current();
    if (!context)
        return;
    struct graph *graph = calloc_or_die(1, sizeof *graph);
    graph->executable = executable;
    graph->context = context;
    graph->flags = flags;
    read_graph(graph, source);
    swap_kernels(graph);
    graph->names = driver_graph_nodes(source, &(size_t){0});
    HASH_ADD_PTR(graphs, executable, graph);
}

/* The new graph has the same nodes in the same order, and they keep their first names. A node that
 * was disabled stays so, which no copy of the new graph shows. */
void graph_updated(CUgraphExec executable, CUgraph source)
{
    struct graph *graph = graph_find(executable);
    if (!graph)
        return;
    bool lost = graph->contents.replay->lost;
    unread_graph(graph);
    read_graph(graph, source);
    if (lost)
        graph_node_changed(executable, NULL, CUDA_ERROR_NOT_SUPPORTED);
    swap_kernels(graph);
}

void graph_destroyed(CUgraphExec executable)
{
    struct graph *graph = graph_find(executable);
    if (!graph)
        return;
    HASH_DEL(graphs, graph);
    unread_graph(graph);
    if (graph->instrumented_done && !graph->context->ended)
        DRIVER(cuEventDestroy_v2(graph->instrumented_done));
    order_release(&graph->last_order);
    free(graph->names);
    free(graph);
}

void graphs_forget_ended(void)
{
    copy_forget_code(NULL);
    for (;;) {
        struct graph *graph = graphs;
        while (graph && !graph->context->ended)
            graph = graph->hh.next;
        if (!graph)
            return;
        graph_destroyed(graph->executable);
    }
}

/* Programs update nodes in order, so the search starts where the last one ended. */
static bool locate(struct graph *graph, CUgraphNode node)
{
    for (size_t i = 0; i < graph->contents.count; i++) {
        if (graph->names[graph->last_named] == node)
            return true;
        graph->last_named = (graph->last_named + 1) % graph->contents.count;
    }
    return false;
}

CUgraphNode graph_node_copy(CUgraphExec executable, CUgraphNode node)
{
    struct graph *graph = graph_find(executable);
    return graph && graph->own_copy && locate(graph, node) ? graph->copies[graph->last_named]
                                                           : NULL;
}

void graph_node_changed(CUgraphExec executable, CUgraphNode node, CUresult copied)
{
    struct graph *graph = graph_find(executable);
    if (!graph)
        return;
    struct replay *replay = graph->contents.replay;
    struct replay_node *changed = NULL;
    if (copied == CUDA_SUCCESS && locate(graph, node))
        changed = &replay->nodes[graph->contents.places[graph->last_named]];
    if (!changed || changed->type == CU_GRAPH_NODE_TYPE_GRAPH) {
        replay->lost = true;
        nodes_disown(&graph->checked);
        drop_own_copy(graph);
        note_not_instrumented();
        return;
    }
    graph_contents_reread_node(replay, changed, graph->copies[graph->last_named]);
    nodes_swap(&graph->checked, changed, graph->copies[graph->last_named], executable, node);
    instrumented_destroy(&graph->instrumented);
    replay->launches = graph->verified_at = 0;
}

static bool make_event(struct graph *graph)
{
    if (!graph->instrumented_done) {
        ENTER_CONTEXT(graph->context);
        DRIVER(cuEventCreate(&graph->instrumented_done, CU_EVENT_DISABLE_TIMING));
    }
    return graph->instrumented_done != NULL;
}

/* The driver runs the launches of one executable in order, even in different streams. That must
 * hold between a graph and its instrumented graphs too. So an instrumented graph takes over only
 * where the stream sees to it, and the original waits for an instrumented graph that has had to
 * give up. */
static bool choose_instrumented(struct graph *graph, struct stream *stream)
{
    if (!fence_precedes(graph->last, stream)) {
        bool again =
            graph->last_was_instrumented && instrumented_claim(&graph->instrumented, stream);
        if (graph->last_was_instrumented && !again)
            DRIVER(cuStreamWaitEvent(stream->key.cu_stream, graph->instrumented_done, 0));
        return again;
    }
    if (!schedule_node_checks(graph->contents.replay, graph->contents.replay->launches) ||
        !graph->own_copy || graph->contents.replay->kernel_count == 0 ||
        stream->context != graph->context || !make_event(graph))
        return false;
    if (instrumented_claim(&graph->instrumented, stream))
        return true;
    if (graph->builds >= EAGER_BUILDS && (graph->replays & (graph->replays - 1)))
        return false;

    graph->builds++;
    instrumented_destroy(&graph->instrumented);
    if (instrumented_build(&graph->instrumented, graph->contents.replay, graph->own_copy,
                           graph->copies, graph->flags, stream))
        return instrumented_claim(&graph->instrumented, stream);
    graph->builds = EAGER_BUILDS;
    note_not_instrumented();
    return false;
}

static uint64_t count_freed_buffers(const struct replay *replay)
{
    uint64_t count = 0;
    for (const struct replay_node *node = replay->nodes; node < replay->nodes + replay->node_count;
         node++) {
        for (uint32_t k = 0; k < node->launch.buffer_count; k++)
            count += !allocation_live(node->launch.buffers[k]);
    }
    return count;
}

static void note_changes(struct graph *graph, struct work *work)
{
    graph->described_at = allocation_graph_frees() + marks_version() + 1;
    work->changed = graph->verified_at != graph->described_at;
}

void graph_describe(struct graph *graph, struct work *work)
{
    /* The graph may write over the red zones of pooled tensors, so those are checked first. */
    if (pooled_round_has_canaries() && canaries_due(work->stream))
        canaries_flush(work->stream, 0);
    if (pooled_any())
        pooled_end_round(work->stream);
    work->replay = graph->contents.replay;
    work->nodes = &graph->checked;
    note_changes(graph, work);
}

/* A check may have set a mark for this launch. */
void graph_update_bounds(struct graph *graph, struct work *work)
{
    note_changes(graph, work);
    uint64_t freed_count = work->changed ? count_freed_buffers(work->replay) : graph->freed_count;
    bool is_stale = freed_count != graph->freed_count;
    if (!is_stale && work->changed && marks_all()) {
        is_stale = !nodes_update_marks(&graph->checked, work->stream);
        /* Maps may be on their way, so their memory is not free before this. */
        if (fence_precedes(graph->last, work->stream))
            graph->last = fence_next(work->stream);
    }
    if (is_stale) {
        instrumented_destroy(&graph->instrumented);
        swap_kernels(graph);
    }
    graph->freed_count = freed_count;
}

void graph_choose(struct graph *graph, struct work *work)
{
    graph->verified_at = graph->described_at;
    graph->replays++;
    if (choose_instrumented(graph, work->stream)) {
        work->operation->counters = graph->instrumented.counters;
        work->operation->round = ++graph->instrumented.rounds;
    }
    work->replay->launches++;
}

CUresult graph_queue(struct graph *graph, const struct work *work,
                     __typeof__(cuGraphLaunch) *launch, CUstream cu_stream)
{
    struct stream *stream = work->stream;
    /* The driver runs the launches of one executable in order. */
    order_stream_waits(stream, &graph->last_order);
    order_copy(&graph->last_order, order_latest(stream));
    bool instrumented = work->operation->round;
    CUresult result = graph_turns_launch(
        work->replay, stream, launch,
        instrumented ? graph->instrumented.executable : graph->executable, cu_stream);
    if (result != CUDA_SUCCESS) {
        graph->instrumented.rounds -= instrumented;
        return result;
    }
    graph->last = work->operation->fence;
    graph->last_was_instrumented = instrumented;
    journal_header->launches += work->replay->kernel_count;
    if (instrumented) {
        ENTER_CONTEXT(stream->context);
        DRIVER(cuEventRecord(graph->instrumented_done, stream->key.cu_stream));
    }
    return CUDA_SUCCESS;
}
