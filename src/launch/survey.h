/* Reads a graph's nodes, order and arguments into a replay. Takes its own locks. */
#pragma once

#include "fault/replay.h"

/* A kernel node's parameters name it by a CUfunction, or else by a CUkernel. */
#define NODE_FUNCTION(shape) ((shape).func ? (shape).func : (CUfunction)(shape).kern)

/* The top-level nodes in the order that the driver lists them, with their places in the replay. */
struct survey {
    struct replay *replay;
    CUgraphNode *handles;
    uint32_t *places;
    size_t count;
};

/* `stack` stands in for nodes whose making was not seen. */
struct survey survey_graph(CUgraph graph, uint32_t stack);
void survey_release(struct survey *survey);

/* Reads the node again from `handle`, which the calling thread has just changed. */
void survey_node_again(struct replay *replay, struct replay_node *node, CUgraphNode handle);
