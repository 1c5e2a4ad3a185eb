/* Follows the program's executable graphs through their updates and launches.
 * As with the driver, one thread at a time may use an executable graph. */
#pragma once

#include "checks/check.h"

void graph_instantiated(CUgraphExec executable, CUgraph graph, unsigned long long flags);
void graph_updated(CUgraphExec executable, CUgraph graph);
void graph_destroyed(CUgraphExec executable);

/* The driver has changed a node of the executable. Returns the node of gpuguard's own copy, or
 * NULL. Make the same change there and pass its result to graph_node_changed. */
CUgraphNode graph_node_copy(CUgraphExec executable, CUgraphNode node);
void graph_node_changed(CUgraphExec executable, CUgraphNode node, CUresult copied);

/* NULL if it is not followed. */
struct graph *graph_find(CUgraphExec executable);

/* The steps of a launch: before the checks see it; once they have let it through; just before it is
 * logged, to choose between the graph and its instrumented copy; and after that. The last returns
 * the driver's answer. */
void graph_describe(struct graph *graph, struct work *work);
void graph_update_bounds(struct graph *graph, struct work *work);
void graph_choose(struct graph *graph, struct work *work);
CUresult graph_queue(struct graph *graph, const struct work *work,
                     __typeof__(cuGraphLaunch) *launch, CUstream cu_stream);

/* The graphs that were made in a context went with it. */
void graphs_forget_ended(void);
