/* An executable graph as evidence: its nodes, their order and their arguments. */
#pragma once

#include "evidence/misuse.h"
#include "evidence/sample.h"
#include "model/log.h"

#define REPLAY_TOP UINT32_MAX

/* Nodes are in dependency order. Those of a child graph follow the node that embeds it. */
struct replay_node {
    struct operation launch; /* it owns its arguments and holds its buffers; no kernel if not one */
    struct span spans[2];    /* what a copy or a memset touches */
    struct sample *source;   /* of a copy from pinned memory, at the capture */
    CUgraphNodeType type;
    uint32_t outer;  /* the index of the node whose child graph it is in, or REPLAY_TOP */
    uint32_t rank;   /* where the driver lists it among its graph's nodes */
    uint32_t number; /* from 1 among the kernel nodes */
    uint32_t *after; /* the nodes of its graph that it depends on */
    uint32_t after_count;
    uint32_t ahead;          /* the one of those that it may overlap, counted from 1; or 0 */
    uint64_t early;          /* where its checked copy has an access_early, or 0 */
    bool checkable, checked; /* it could run a checked copy, and runs a complete one */
    uint64_t newest_id;      /* of the allocations when it was captured */
    uint32_t round;          /* of the pooled tensors then; see heap/nested.h */
};

struct replay {
    uint64_t serial;
    struct replay_node *nodes;
    uint32_t node_count, kernel_count;
    uint32_t first_ticket;                   /* of its nodes' checked copies; 0 if it has none */
    uint32_t checkable_count, checked_count; /* of its kernel nodes */
    uint32_t arming_count; /* kernel nodes that may need canaries written before them */
    uint64_t searched;     /* the last search for a buffer's uses that went through it */
    bool may_block;
    bool overran;    /* a wait for it has been given up */
    bool has_events; /* nodes that record one or wait for one */
    bool suspect;
    bool takes_turns;             /* in its instrumented graph; belongs to checks/turns */
    bool meets_host, uploads;     /* these two belong to checks/staging */
    struct pool_effects *effects; /* belongs to checks/overwritten; one block of memory */
    bool lost;                    /* the graph has changed in a way that this does not show */
    uint64_t launches;            /* since it last changed */
    struct replay *prev, *next;
};

/* A check between two nodes has this in its tag, with the replay's serial and the node's index. */
#define REPLAY_TAG (UINT64_C(1) << 63)
enum { REPLAY_INDEX_BITS = 24 };

static inline bool replay_node_is_checked(const struct replay_node *node)
{
    return node->type == CU_GRAPH_NODE_TYPE_KERNEL || node->type == CU_GRAPH_NODE_TYPE_GRAPH;
}

/* What reports call a node that is no kernel's. */
static inline const char *replay_node_api(const struct replay_node *node)
{
    return node->type == CU_GRAPH_NODE_TYPE_MEMCPY ? "a graph's copy" : "a graph's memset";
}

/* Whether some of its nodes can run at the same time. */
bool replay_has_overlaps(const struct replay *replay);

/* Gives a finished replay its serial number. */
void replay_register(struct replay *replay);
struct replay *replay_find(uint64_t serial);

/* Gives the node its own copy of a description, and lets go of the one before. */
void replay_set_launch(struct replay_node *node, const struct operation *description);

/* It stays findable for a while, since it may still be running. */
void replay_retire(struct replay *replay);

/* Returns a flag for each node, to free: whether it can have been running when `launch` stopped. */
bool *replay_running_nodes(const struct replay *replay, const struct operation *launch,
                           const uint32_t *counters);
