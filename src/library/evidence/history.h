/* The recent launches and their arguments, in memory of a fixed size. Needs the state lock. */
#pragma once

#include "heap/shadow.h"
#include "model/kernels.h"

/* Fast mode follows this many of a launch's buffers, unless it checks the launch at once. */
enum { LAUNCH_FIRST_BUFFERS = 8 };

/* A launch as the program states it. */
struct launch_call {
    const char *api;
    CUfunction function;
    uint32_t grid[3], block[3];
    uint32_t shared_bytes;
    void **parameters, **extra;
};

/* A kernel launch, a graph's node, or with `replay` the launch of a whole graph. */
struct launch {
    uint64_t id;
    const char *api;
    struct kernel *kernel;
    struct fence fence; /* the first marker after it; zeroed if the driver refused the launch */
    uint64_t stream_id;
    uint32_t grid[3], block[3];
    uint32_t shared_bytes;
    uint32_t stack;

    uint64_t position; /* of the next two in the history's storage */
    unsigned char *arguments;
    struct allocation **buffers; /* that the arguments point into, or near */
    uint32_t argument_bytes, buffer_count;

    uint64_t replay;   /* its serial number */
    uint64_t counters; /* if it ran with checks between its nodes: where they count, */
    uint32_t round;    /* and to what */

    bool checked_at_once; /* else its marker may be a plain write, which a late fault does not stop
                           */
};

/* The words that a description takes: the arguments, and at most one buffer for each of theirs. */
static inline size_t history_words(const struct kernel *kernel)
{
    return 2 * ((size_t)kernel->parameter_bytes / 8 + 1);
}

/* Fills in all but the id, the fence and the stack. The arguments and buffers go in `space`, the
 * caller's own history_words. */
void history_describe(struct launch *launch, const struct launch_call *call, struct kernel *kernel,
                      void *space);

/* Numbers the launch, places it at this point of the stream, and keeps a copy. */
void history_add(struct launch *launch, struct stream *stream);
void history_void(uint64_t id);

/* NULL once it has left the history. Its arguments may have left sooner, and are then empty. */
const struct launch *history_get(uint64_t id);

bool launch_mentions(const struct launch *launch, const struct allocation *allocation);
