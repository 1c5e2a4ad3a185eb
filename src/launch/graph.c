/* Follows the program's executable graphs through their updates and launches. */
#include "launch/graph.h"

#include "fault/damage.h"
#include "fault/fault.h"
#include "heap/canaries.h"
#include "heap/heap.h"
#include "journal/journal.h"
#include "launch/launch.h"
#include "launch/survey.h"
#include "launch/thorough.h"
#include "launch/twin.h"
#include "launch/unseen.h"
#include "stacks/stacks.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

enum {
    CHECKED_REPLAYS = 2, /* fast mode uses the twin for this many, and then the original */
    EAGER_BUILDS = 8,    /* after these, a graph that keeps changing gets a twin less and less */
};

struct graph {
    CUgraphExec executable;
    struct context *context;
    unsigned long long flags;
    struct survey survey;
    CUgraphNode *names; /* the handles by which the program updates its nodes */
    CUgraph mirror;     /* what the executable is now; NULL if that is not known */
    CUgraphNode *copies;
    struct twin twin;
    uint64_t builds, replays, fresh_replays;
    uint64_t verified_at; /* heap_held_frees when its copies were last found in bounds, plus one */
    bool lost;            /* it has changed in a way that the survey does not show */
    struct fence last;
    bool last_was_twin;
    CUevent twin_done; /* recorded after each launch of a twin */
    size_t last_named;
    UT_hash_handle hh;
};

static struct graph *graphs;

static struct graph *find(CUgraphExec executable)
{
    struct graph *graph;
    state_lock();
    HASH_FIND_PTR(graphs, &executable, graph);
    state_unlock();
    return graph;
}

static void drop_mirror(struct graph *graph)
{
    twin_destroy(&graph->twin);
    if (graph->mirror && !graph->context->ended)
        driver.cuGraphDestroy(graph->mirror);
    graph->mirror = NULL;
}

static void note_no_twin(void)
{
    journal_note("Some graphs could not be given checks between their nodes, so a report may list "
                 "several nodes as candidates.");
}

/* A graph that the device can launch may launch itself, and has to stay the one that it is. */
static void read_graph(struct graph *graph, CUgraph source)
{
    graph->survey = survey_graph(source, stacks_capture(STACK_CALL));
    graph->copies = journal_calloc(graph->survey.count, sizeof(CUgraphNode));
    graph->fresh_replays = graph->verified_at = 0;
    graph->lost = false;
    if (graph->flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH ||
        driver.cuGraphClone(&graph->mirror, source) != CUDA_SUCCESS) {
        graph->mirror = NULL;
        note_no_twin();
    }
    for (size_t i = 0; graph->mirror && i < graph->survey.count; i++)
        driver.cuGraphNodeFindInClone(&graph->copies[i], graph->survey.handles[i], graph->mirror);
}

static void unread_graph(struct graph *graph)
{
    drop_mirror(graph);
    survey_release(&graph->survey);
    free(graph->copies);
}

void graph_instantiated(CUgraphExec executable, CUgraph source, unsigned long long flags)
{
    graph_destroyed(executable);
    struct context *context = context_current();
    if (!context)
        return;
    struct graph *graph = journal_calloc(1, sizeof *graph);
    graph->executable = executable;
    graph->context = context;
    graph->flags = flags;
    read_graph(graph, source);
    graph->names = journal_calloc(graph->survey.count, sizeof(CUgraphNode));
    memcpy(graph->names, graph->survey.handles, graph->survey.count * sizeof(CUgraphNode));
    state_lock();
    HASH_ADD_PTR(graphs, executable, graph);
    state_unlock();
}

/* The new graph has the same nodes in the same order, and they keep their first names. A node that
 * was disabled stays so, which no copy of the new graph shows. */
void graph_updated(CUgraphExec executable, CUgraph source)
{
    struct graph *graph = find(executable);
    if (!graph)
        return;
    bool lost = graph->lost;
    unread_graph(graph);
    read_graph(graph, source);
    if (lost)
        graph_node_changed(executable, NULL, CUDA_ERROR_NOT_SUPPORTED);
}

static void destroy(struct graph *graph)
{
    unread_graph(graph);
    if (graph->twin_done && !graph->context->ended)
        driver.cuEventDestroy_v2(graph->twin_done);
    free(graph->names);
    free(graph);
}

void graph_destroyed(CUgraphExec executable)
{
    struct graph *graph;
    state_lock();
    HASH_FIND_PTR(graphs, &executable, graph);
    if (graph)
        HASH_DEL(graphs, graph);
    state_unlock();
    if (graph)
        destroy(graph);
}

void graphs_forget_ended(void)
{
    for (;;) {
        state_lock();
        struct graph *graph = graphs;
        while (graph && !graph->context->ended)
            graph = graph->hh.next;
        CUgraphExec executable = graph ? graph->executable : NULL;
        state_unlock();
        if (!executable)
            return;
        graph_destroyed(executable);
    }
}

/* Programs update nodes in order, so the search starts where the last one ended. */
static bool locate(struct graph *graph, CUgraphNode node)
{
    for (size_t i = 0; i < graph->survey.count; i++) {
        if (graph->names[graph->last_named] == node)
            return true;
        graph->last_named = (graph->last_named + 1) % graph->survey.count;
    }
    return false;
}

CUgraphNode graph_node_copy(CUgraphExec executable, CUgraphNode node)
{
    struct graph *graph = find(executable);
    return graph && graph->mirror && locate(graph, node) ? graph->copies[graph->last_named] : NULL;
}

void graph_node_changed(CUgraphExec executable, CUgraphNode node, CUresult copied)
{
    struct graph *graph = find(executable);
    if (!graph)
        return;
    struct replay *replay = graph->survey.replay;
    struct replay_node *changed = NULL;
    if (copied == CUDA_SUCCESS && locate(graph, node))
        changed = &replay->nodes[graph->survey.places[graph->last_named]];
    if (!changed || changed->type == CU_GRAPH_NODE_TYPE_GRAPH) {
        graph->lost = true;
        drop_mirror(graph);
        note_no_twin();
        return;
    }
    survey_node_again(replay, changed, graph->copies[graph->last_named]);
    twin_destroy(&graph->twin);
    graph->fresh_replays = graph->verified_at = 0;
}

/* A freed buffer that a graph holds is unmapped as soon as it can be, so that its kernels fault.
 * Its copies and memsets are checked here, as they are outside a graph. */
static bool verify(struct graph *graph)
{
    state_lock();
    uint64_t now = heap_held_frees() + 1;
    struct fence doomed = arena_doomed_fence();
    const struct replay *replay = graph->survey.replay;
    bool stale = false;
    for (uint32_t i = 0; graph->verified_at != now && i < replay->node_count; i++) {
        const struct launch *work = &replay->nodes[i].launch;
        for (uint32_t k = 0; k < work->buffer_count; k++) {
            struct slot *slot = work->buffers[k]->slot;
            if (allocation_live(work->buffers[k]) || !slot || !slot->mapped)
                continue;
            block_doom_view(slot);
            doomed = stale && fence_passed(slot->freed) ? doomed : slot->freed;
            stale = true;
        }
    }
    state_unlock();
    if (stale || doomed.lane)
        launch_unmap_freed(doomed, stale);

    for (uint32_t i = 0; graph->verified_at != now && !graph->lost && i < replay->node_count; i++) {
        const struct span *spans = replay->nodes[i].spans;
        if (misuse_span_is_bad("cuGraphLaunch", spans[0]) ||
            misuse_span_is_bad("cuGraphLaunch", spans[1]))
            return false;
    }
    graph->verified_at = now;
    return true;
}

static bool claim_twin(struct graph *graph, struct lane *lane)
{
    state_lock();
    bool claimed = twin_claim(&graph->twin, lane);
    state_unlock();
    return claimed;
}

static bool make_event(struct graph *graph)
{
    if (!graph->twin_done) {
        bool entered = context_enter(graph->context);
        driver.cuEventCreate(&graph->twin_done, CU_EVENT_DISABLE_TIMING);
        context_leave(entered);
    }
    return graph->twin_done != NULL;
}

static void record_twin_done(const struct graph *graph, const struct lane *lane)
{
    bool entered = context_enter(lane->context);
    driver.cuEventRecord(graph->twin_done, lane->key.stream);
    context_leave(entered);
}

/* The driver runs the launches of one executable in order, even in different streams. That must
 * hold between a graph and its twins too. So a twin takes over only where the stream sees to it,
 * and the original waits for a twin that has had to give up. */
static bool choose_twin(struct graph *graph, struct lane *lane)
{
    if (!fence_precedes(graph->last, lane)) {
        bool again = graph->last_was_twin && claim_twin(graph, lane);
        if (graph->last_was_twin && !again)
            driver.cuStreamWaitEvent(lane->key.stream, graph->twin_done, 0);
        return again;
    }
    state_lock();
    bool wanted = settings.mode == MODE_SYNC || graph->fresh_replays < CHECKED_REPLAYS ||
                  graph->survey.replay->suspect ||
                  launch_can_spare(graph->survey.replay->kernel_count);
    state_unlock();
    if (!wanted || !graph->mirror || graph->survey.replay->kernel_count == 0 ||
        lane->context != graph->context || !make_event(graph))
        return false;
    if (claim_twin(graph, lane))
        return true;
    if (graph->builds >= EAGER_BUILDS && (graph->replays & (graph->replays - 1)))
        return false;

    graph->builds++;
    twin_destroy(&graph->twin);
    if (twin_build(&graph->twin, graph->survey.replay, graph->mirror, graph->copies, graph->flags,
                   lane))
        return claim_twin(graph, lane);
    graph->builds = EAGER_BUILDS;
    note_no_twin();
    return false;
}

static struct fence follow(struct graph *graph, struct lane *lane)
{
    const struct replay *replay = graph->survey.replay;
    if (graph->last_was_twin)
        record_twin_done(graph, lane);
    state_lock();
    journal_header->launches += replay->kernel_count;
    uint64_t others = launch_sweep_size(lane, true);
    others = most(others, CANARY_TASKS - least(lane->window_size, CANARY_TASKS));
    state_unlock();
    struct fence fence = canaries_flush(lane, others);
    if (replay->may_block)
        lane_add_hazard(lane);
    return fence;
}

CUresult graph_launch(CUgraphExec executable, CUstream stream, bool per_thread,
                      __typeof__(cuGraphLaunch) *launch)
{
    struct graph *graph = find(executable);
    struct lane *lane = graph ? lane_get(stream, per_thread) : NULL;
    if (!lane || !lane_usable(lane))
        return fault_filter(launch(executable, stream));
    if (!verify(graph))
        return CUDA_ERROR_INVALID_VALUE;
    struct replay *replay = graph->survey.replay;
    struct launch record = {.api = "cuGraphLaunch",
                            .stack = stacks_capture(STACK_CALL),
                            .checked_at_once = true,
                            .replay = replay->serial};

    pthread_mutex_lock(&lane->order);
    thorough_update_table(lane);
    canaries_arm(lane);
    graph->replays++;
    bool by_twin = choose_twin(graph, lane);
    graph->fresh_replays++;
    if (by_twin) {
        record.counters = graph->twin.counters;
        record.round = ++graph->twin.rounds;
    }
    state_lock();
    history_add(&record, lane);
    unseen_note_kernel(&record, lane);
    for (uint32_t i = 0; settings.mode == MODE_SYNC && i < replay->node_count; i++)
        unseen_note_kernel(&replay->nodes[i].launch, lane);
    state_unlock();
    CUresult result = launch(by_twin ? graph->twin.executable : executable, stream);
    struct fence fence = {0};
    if (result == CUDA_SUCCESS) {
        graph->last = record.fence;
        graph->last_was_twin = by_twin;
        fence = follow(graph, lane);
    } else {
        graph->twin.rounds -= by_twin;
        state_lock();
        history_void(record.id);
        state_unlock();
    }
    pthread_mutex_unlock(&lane->order);

    if (result != CUDA_SUCCESS)
        return fault_filter(result);
    bool blocked = false;
    if (settings.mode == MODE_SYNC)
        result = launch_wait(fence, &blocked);
    replay->may_block |= blocked;
    damage_collect(lane->context);
    return result;
}
