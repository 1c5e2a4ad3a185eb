/* Puts checked copies in the place of a graph's kernels. */
#pragma once

#include "checks/checked/copy.h"
#include "evidence/replay.h"

/* What an executable graph's copies need. The first three are the caller's to set. */
struct checked_graph {
    struct replay *replay;
    struct context *context;
    const struct fence *last; /* the end of its latest launch */
    struct constants *constants;
    size_t constants_count;
    struct node_map *maps; /* one for each node */
    struct upload *footprints_kept;
    uint64_t footprints; /* of all its nodes, on the device; 0 if there are none */
    uint32_t footprint_count;
};

/* Gives the nodes of gpuguard's own copy of the graph their checked copies, with the bounds that
 * hold now. `handles` has its top-level nodes by rank. Returns whether there are any. */
bool nodes_swap_all(struct checked_graph *graph, const CUgraphNode *handles);

/* The same for one node, which the program has just changed, and in its executable graph too. */
void nodes_swap(struct checked_graph *graph, struct replay_node *node, CUgraphNode own,
                CUgraphExec executable, CUgraphNode name);

/* Brings the nodes' maps up to date with the marks, ahead of a launch in the stream. False if that
 * takes nodes_swap_all. */
bool nodes_update_marks(struct checked_graph *graph, const struct stream *stream);

/* Nothing is known any more of what the executable graph runs. */
void nodes_disown(struct checked_graph *graph);

/* Call it before each launch, with the stream's lock held. */
void nodes_prepare_launch(const struct checked_graph *graph, const struct stream *stream);

/* Gives the graph's footprints, fetched after a replay, their buffers and their nodes. */
void nodes_label(const struct checked_graph *graph, struct access_footprint *footprints);

void nodes_release(struct checked_graph *graph);
