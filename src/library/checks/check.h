/* What a check is: steps to take as the program's work goes through the pipeline.
 *
 * A check is a folder here with a `struct check`, and a line in table.c. Its steps run under the
 * state lock, and only if it is on. */
#pragma once

#include "checks/checked/launches.h"
#include "checks/thorough/table.h"
#include "evidence/replay.h"
#include "heap/heap.h"
#include "model/escort.h"
#include "record/journal.h"

/* With the stages that each goes through, and the fields of `struct work` that it has. */
enum work_kind {
    WORK_LAUNCH,   /* all: call, kernel, operation */
    WORK_GRAPH,    /* all: replay, nodes, operation */
    WORK_NODE,     /* BEFORE a kernel gets into a graph: call, kernel; in a capture DESCRIBED too */
    WORK_ESCORT,   /* BEFORE a node gets into an instrumented graph: replay, node, escort */
    WORK_TRANSFER, /* BEFORE a copy or a memset: sides; and LOGGED: operation too */
    WORK_SHOWING,  /* BEFORE gpuguard.check looks at the source among its sides: dtype */
    WORK_ALLOCATION, /* DONE: buffer, request */
    WORK_RENEWAL,    /* DONE: the target among its sides has been marked as allocated */
    WORK_FREE,       /* BEFORE, and in a stream DONE: buffer */
    WORK_RELEASE,    /* BEFORE a framework's pool has a tensor back, perhaps long before its free */
    WORK_SIGNAL, /* BEFORE others can wait for a stream, or with none a context; and DONE: event */
    WORK_JOIN,   /* BEFORE a stream waits for an event */
    WORK_WAIT,   /* DONE: the program is about to be told, and the clocks know of what */
    WORK_TIMING, /* BEFORE the program reads the time between two events */
    WORK_HIDDEN_ORDER, /* BEFORE: something may order work in a way that the clocks do not follow */
    WORK_EXPOSURE, /* BEFORE the host or another process gets to see the device's work unasked */
    WORK_END,      /* DONE: the context has ended, or with none the process */
    WORK_KINDS,
};

enum stage {
    BEFORE,    /* it can still be refused */
    DESCRIBED, /* its operation has the arguments and the buffers, until it is queued */
    ARMING,    /* no other thread can queue work in the stream, from here through QUEUED */
    LOGGED,    /* it has its id. Only the last checks may wait */
    QUEUED,    /* the driver has taken it */
    DONE,      /* any wait for it is over. A launch that the driver refused gets here too */
    STAGES,
};

struct work {
    enum work_kind kind;
    uint32_t stack;
    const char *api;
    struct context *context;
    struct stream *stream; /* NULL if it has none, or one that is not followed */
    struct operation *operation;

    const struct launch_call *call;
    struct kernel *kernel;
    struct replay *replay;
    struct checked_graph *nodes;
    const struct replay_node *node;
    struct escort *escort;
    const struct span *sides; /* the source, which a memset leaves empty, and the target */
    struct allocation *buffer;
    const struct heap_request *request;
    CUevent event;
    const char *dtype;

    bool can_swap;     /* a checked copy can run in the kernel's place */
    bool changed;      /* the graph has, or it has lost a buffer, since its last launch */
    bool tells_host;   /* the transfer or signal can show the host that earlier work is done */
    bool reads_later;  /* the copy reads a pinned source only when its turn comes */
    bool writes_later; /* the call does not wait for the copy to write its target */
    bool made;         /* the driver has taken the launch, */
    bool blocked;      /* and a wait for it has been given up */

    /* What checks tell the pipeline and each other. */
    bool patched;    /* by --thorough */
    bool has_trials; /* see checks/init/trials.c */
    bool routine;    /* sync mode waits for the kernel, but not for `after` */
    CUresult refusal;
    struct fence after; /* the end of its checks, if any were queued */
    struct checked_launch checked;
    struct watch watch;
    uint64_t early;                     /* where its access_early is on the device, or 0 */
    uint64_t ahead;                     /* the id of the launch that it may overlap, or 0 */
    uint32_t ticket;                    /* of the hold that stands in for that one, or 0 */
    const struct turn_results *results; /* what it has touched, where that is known */
};

#define ON(kind) (1U << WORK_##kind)

struct check {
    bool (*is_on)(void); /* asked once, as CUDA starts; NULL if it always is */
    bool runs_alone;     /* launches take turns from DESCRIBED through DONE */
    struct {
        unsigned kinds; /* ON(LAUNCH) | ON(GRAPH), say */
        enum stage stage;
        void (*take)(struct work *work);
    } steps[12];
};
