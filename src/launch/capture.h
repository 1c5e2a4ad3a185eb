/* Follows stream captures, and remembers where each kernel node came from. Takes its own locks. */
#pragma once

#include "heap/lane.h"

struct node_origin {
    uint32_t stack;
    uint64_t newest_id; /* of the allocations at that time */
};

/* Call it before the driver, and capture_ended if the capture did not begin after all. */
void capture_beginning(struct lane *lane);
void capture_ended(void);

/* The graph that the stream is being captured into, or NULL. */
CUgraph capture_graph(const struct lane *lane);

/* The calling thread has just made or changed the node. */
void capture_note_node(CUgraphNode node);
void capture_note_last_node(const struct lane *lane);

/* False if the node's making was not seen. Needs the state lock. */
bool capture_origin(CUgraphNode node, struct node_origin *origin);

void capture_graph_cloned(CUgraph clone, CUgraph original);
void capture_graph_embedded(CUgraphNode node, CUgraph original);
void capture_graph_destroyed(CUgraph graph);

/* The graph's nodes, to free. */
CUgraphNode *capture_nodes(CUgraph graph, size_t *count);
