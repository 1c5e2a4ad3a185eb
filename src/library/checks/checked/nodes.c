/* Puts checked copies in the place of a graph's kernels. */
#include "checks/checked/nodes.h"

#include "base/fatal.h"
#include "checks/checked/choice.h"
#include "checks/checked/constants.h"
#include "checks/checked/support.h"
#include "checks/checked/upload.h"
#include "checks/checked/watch.h"
#include "evidence/copy_records.h"
#include "heap/marks.h"
#include "record/journal.h"
#include "turn.h"

#include <stdlib.h>

struct node_map {
    bool has_copy;
    struct upload *upload; /* NULL if the map fits the parameter */
    struct node_marks {
        uint64_t version;
        uint32_t buffers; /* that have had any */
    } marks;
    struct watch watch;
    struct upload *watch_upload;
    uint32_t first_slot, slots; /* among the graph's footprints */
};

static struct node_marks marks_of(const struct replay_node *node)
{
    struct node_marks found = {0};
    for (uint32_t i = 0; i < node->launch.buffer_count; i++) {
        for (const struct marks *marks = NULL;
             (marks = marks_within(node->launch.buffers[i], marks));)
            found = (struct node_marks){most(found.version, marks->version), found.buffers + 1};
    }
    return found;
}

static bool may_change(const struct replay_node *node, const struct constants *constants)
{
    for (int i = 0; i < 2; i++) {
        struct span span = node->spans[i];
        if (span.length && span.address < constants->original + constants->size &&
            constants->original < span.address + span.length)
            return true;
    }
    for (uint32_t at = 0; at + 8 <= node->launch.argument_bytes; at += 8) {
        if (operation_word(&node->launch, at) - constants->original < constants->size)
            return true;
    }
    return false;
}

/* They are brought over before a launch, so the graph itself must leave them alone. */
static bool adopt_constants(struct checked_graph *graph, const struct constants *constants)
{
    bool is_known = !constants->size;
    for (size_t i = 0; i < graph->constants_count; i++)
        is_known |= graph->constants[i].own == constants->own;
    for (uint32_t i = 0; !is_known && i < graph->replay->node_count; i++) {
        if (may_change(&graph->replay->nodes[i], constants))
            return false;
    }
    if (is_known)
        return true;
    graph->constants = grow_or_die(graph->constants, graph->constants_count, sizeof *constants);
    graph->constants[graph->constants_count++] = *constants;
    return true;
}

static const struct copy *copy_of(struct checked_graph *graph, struct replay_node *node)
{
    const struct operation *work = &node->launch;
    bool wanted = work->kernel->selected && work->argument_bytes == work->kernel->parameter_bytes &&
                  choice_takes_graphs();
    const struct copy *copy = copy_for_operation(work, graph->context, wanted);
    node->checkable = copy->is_checkable;
    return wanted && copy->function && adopt_constants(graph, &copy->constants) ? copy : NULL;
}

/* Returns whether it covers all of the node's buffers. */
static bool describe(struct checked_graph *graph, const struct replay_node *node,
                     const struct copy *copy, struct copy_header *added)
{
    struct large_map large = {0};
    bool fits = added_describe(added, copy, &node->launch, node->round);
    if (!fits)
        large_map_fill(&large, copy, &node->launch, node->round, NULL);
    uint32_t place = node - graph->replay->nodes;
    struct node_map *map = &graph->maps[place];
    map->marks = marks_of(node);
    upload_retire(&map->upload, *graph->last);
    added->map = fits ? 0 : upload_for_graph(&map->upload, graph->context, &large);
    added->ticket = graph->replay->first_ticket + place;
    large_map_release(&large);
    return fits || added->map;
}

/* A node that the program has given more buffers since has no room for their footprints. */
static void give_watch(struct checked_graph *graph, struct replay_node *node,
                       const struct copy *copy, void *added)
{
    struct node_map *map = &graph->maps[node - graph->replay->nodes];
    struct watch *watch = &map->watch;
    struct large_map large = {0};
    free(watch->ranges);
    upload_retire(&map->watch_upload, *graph->last);
    *watch = (struct watch){.flags = watch_own_flags(copy)};
    if (graph->footprints) {
        watch->flags |= COPY_WATCH_FOOTPRINTS;
        watch->footprints = graph->footprints + map->first_slot * sizeof(struct access_footprint);
        watch->is_early = node->ahead;
    }
    if (!watch->flags)
        return;
    watch_list(watch, copy, &node->launch, true);
    if (graph->footprints && watch_slots(watch) > map->slots)
        watch->count = map->slots >> watch->is_early;
    node->early = watch_early(watch);
    if (!watch_describe(added, copy, &node->launch, watch, &large))
        watch_place(added, copy, watch,
                    upload_for_graph(&map->watch_upload, graph->context, &large));
    large_map_release(&large);
}

static void share_out_footprints(struct checked_graph *graph)
{
    for (uint32_t i = 0; i < graph->replay->node_count; i++) {
        const struct replay_node *node = &graph->replay->nodes[i];
        graph->maps[i].first_slot = graph->footprint_count;
        graph->maps[i].slots = node->launch.buffer_count << (node->ahead != 0);
        graph->footprint_count += graph->maps[i].slots;
    }
    size_t size = graph->footprint_count * sizeof(struct access_footprint);
    if (size && graph->footprint_count <= TURN_FOOTPRINTS)
        graph->footprints = upload_reserve(&graph->footprints_kept, graph->context, size);
    if (size && !graph->footprints)
        journal_note("--checks=streams left out some graphs: their nodes name buffers over %d "
                     "times, or the GPU had no room.",
                     TURN_FOOTPRINTS);
}

/* With no executable, only in gpuguard's own graph. Returns whether the node got a copy. */
static bool swap(struct checked_graph *graph, struct replay_node *node, CUgraphNode own,
                 CUgraphExec executable, CUgraphNode name)
{
    const struct operation *work = &node->launch;
    struct replay *replay = graph->replay;
    replay->checkable_count -= node->checkable;
    replay->checked_count -= node->checked;
    node->checkable = node->checked = false;
    const struct copy *copy = work->kernel ? copy_of(graph, node) : NULL;
    replay->checkable_count += node->checkable;
    graph->maps[node - replay->nodes].has_copy = copy != NULL;
    if (!copy)
        return false;

    size_t list_bytes = (work->kernel->parameter_count + 1) * sizeof(void *);
    void **parameters = calloc_or_die(list_bytes + copy->facts.parameter_bytes, 1);
    struct copy_header *added = (struct copy_header *)((char *)parameters + list_bytes);
    added_list_parameters(parameters, work->kernel, work->arguments, added);
    bool is_whole = describe(graph, node, copy, added);
    give_watch(graph, node, copy, added);
    CUDA_KERNEL_NODE_PARAMS shape = {
        copy->function, work->grid[0],  work->grid[1],  work->grid[2],
        work->block[0], work->block[1], work->block[2], work->shared_bytes,
        parameters,     NULL,           NULL,           NULL};
    bool swapped =
        (!executable || !DRIVER(cuGraphExecKernelNodeSetParams_v2(executable, name, &shape))) &&
        !DRIVER(cuGraphKernelNodeSetParams_v2(own, &shape));
    free(parameters);
    node->checked = swapped && is_whole && !copy->facts.gap && !copy->facts.follows_memory;
    replay->checked_count += node->checked;
    return swapped;
}

/* The driver lists the nodes of a child graph in the same order in every clone. */
static bool swap_level(struct checked_graph *graph, uint32_t outer, const CUgraphNode *handles,
                       size_t count)
{
    bool any = false;
    for (uint32_t i = outer == REPLAY_TOP ? 0 : outer + 1; i < graph->replay->node_count; i++) {
        struct replay_node *node = &graph->replay->nodes[i];
        CUgraph child;
        if (node->outer != outer || node->rank >= count)
            continue;
        any |= swap(graph, node, handles[node->rank], NULL, NULL);
        if (node->type == CU_GRAPH_NODE_TYPE_GRAPH &&
            !DRIVER(cuGraphChildGraphNodeGetGraph(handles[node->rank], &child))) {
            size_t inner_count;
            CUgraphNode *inner = driver_graph_nodes(child, &inner_count);
            any |= swap_level(graph, i, inner, inner_count);
            free(inner);
        }
    }
    return any;
}

bool nodes_swap_all(struct checked_graph *graph, const CUgraphNode *handles)
{
    static uint32_t tickets;
    struct replay *replay = graph->replay;
    if (!checked_in_use(graph->context->device))
        return false;
    if (!graph->maps) {
        graph->maps = calloc_or_die(replay->node_count, sizeof *graph->maps);
        replay->first_ticket = FIRST_NODE_TICKET | tickets;
        tickets += replay->node_count;
        if (settings.checks & CHECK_STREAMS)
            share_out_footprints(graph);
    }
    return swap_level(graph, REPLAY_TOP, handles, SIZE_MAX);
}

void nodes_swap(struct checked_graph *graph, struct replay_node *node, CUgraphNode own,
                CUgraphExec executable, CUgraphNode name)
{
    if (graph->maps)
        swap(graph, node, own, executable, name);
}

/* A buffer's first mark takes its bounds away from the nodes. Later ones only change their maps. */
bool nodes_update_marks(struct checked_graph *graph, const struct stream *stream)
{
    struct large_map large = {0};
    bool done = true;
    for (uint32_t i = 0; done && graph->maps && i < graph->replay->node_count; i++) {
        struct replay_node *node = &graph->replay->nodes[i];
        struct node_map *map = &graph->maps[i];
        struct node_marks marks = map->has_copy ? marks_of(node) : map->marks;
        if (marks.version == map->marks.version && marks.buffers == map->marks.buffers)
            continue;
        bool in_place = marks.buffers == map->marks.buffers && map->upload &&
                        fence_precedes(*graph->last, stream);
        const struct copy *copy = in_place ? copy_of(graph, node) : NULL;
        if (copy)
            large_map_fill(&large, copy, &node->launch, node->round, NULL);
        done = copy && upload_again(map->upload, stream, &large);
        map->marks = marks;
    }
    large_map_release(&large);
    return done;
}

void nodes_disown(struct checked_graph *graph)
{
    for (uint32_t i = 0; i < graph->replay->node_count; i++)
        graph->replay->nodes[i].checked = false;
    graph->replay->checked_count = 0;
}

/* If this fails, so does the launch. */
void nodes_prepare_launch(const struct checked_graph *graph, const struct stream *stream)
{
    for (size_t i = 0; i < graph->constants_count; i++)
        constants_bring(&graph->constants[i], stream);
    ENTER_CONTEXT(graph->footprints ? stream->context : NULL);
    if (graph->footprints)
        DRIVER(cuMemsetD32Async(graph->footprints, 0,
                                graph->footprint_count * sizeof(struct access_footprint) / 4,
                                stream->key.cu_stream));
}

void nodes_label(const struct checked_graph *graph, struct access_footprint *footprints)
{
    for (uint32_t i = 0; i < graph->replay->node_count; i++)
        watch_label(&graph->maps[i].watch, footprints + graph->maps[i].first_slot, i + 1);
}

void nodes_release(struct checked_graph *graph)
{
    for (uint32_t i = 0; graph->maps && i < graph->replay->node_count; i++) {
        upload_retire(&graph->maps[i].upload, *graph->last);
        upload_retire(&graph->maps[i].watch_upload, *graph->last);
        free(graph->maps[i].watch.ranges);
    }
    upload_retire(&graph->footprints_kept, *graph->last);
    free(graph->maps);
    free(graph->constants);
    *graph = (struct checked_graph){0};
}
