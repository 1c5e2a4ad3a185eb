/* An instrumented graph is a copy of the program's executable graph with a canary check after each
 * kernel node. It is launched in the original's place, so that damage and faults can be pinned on
 * one node. */
#pragma once

#include "evidence/replay.h"

struct instrumented_graph {
    CUgraphExec executable; /* NULL if there is none */
    struct context *context;
    struct allocation **buffers; /* whose canaries it checks; it holds them */
    size_t buffer_count;
    uint64_t counters; /* the first of its progress counters, one for each node */
    uint32_t rounds;
};

/* `own_copy` is gpuguard's copy of the graph, and `copies` its nodes by rank. The
 * caller holds the stream's lock. */
bool instrumented_build(struct instrumented_graph *instrumented, struct replay *replay,
                        CUgraph own_copy, const CUgraphNode *copies, unsigned long long flags,
                        struct stream *stream);

/* Whether every canary that it checks is still there for this stream. If so, they are kept until
 * the stream's next marker. */
bool instrumented_claim(struct instrumented_graph *instrumented, struct stream *stream);

void instrumented_destroy(struct instrumented_graph *instrumented);
