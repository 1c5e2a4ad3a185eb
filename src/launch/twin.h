/* A twin is a copy of the program's executable graph with a canary check after each kernel node. It
 * is launched in the original's place, so that damage and faults can be pinned on one node. */
#pragma once

#include "fault/replay.h"

struct twin {
    CUgraphExec executable; /* NULL if there is none */
    struct context *context;
    struct allocation **buffers; /* whose canaries it checks; it holds them */
    size_t buffer_count;
    uint64_t counters; /* the first of its progress counters, one for each node */
    uint32_t rounds;
};

/* `mirror` is gpuguard's copy of the graph, and `copies` its nodes by rank. The
 * caller holds the lane's `order` lock. */
bool twin_build(struct twin *twin, const struct replay *replay, CUgraph mirror,
                const CUgraphNode *copies, unsigned long long flags, struct lane *lane);

/* Whether every canary that it checks is still there for this lane. If so, they are kept until the
 * lane's next marker. Needs the state lock. */
bool twin_claim(struct twin *twin, struct lane *lane);

void twin_destroy(struct twin *twin);
