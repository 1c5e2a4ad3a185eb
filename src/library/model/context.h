/* What gpuguard keeps for each device and each context. Neither kind of struct is ever freed. */
#pragma once

#include "base/state.h"
#include "canary.h"
#include "driver/driver.h"

enum { DEVICE_LIMIT = 64 };

/* Under the state lock, but for the facts that never change. */
struct device {
    int ordinal;
    bool can_map; /* it has virtual memory management with pages of 2 MiB */
    bool can_export;
    bool can_rdma;
    uint64_t peers;            /* a bit for each device that was given peer access to this one */
    struct pool *_Atomic pool; /* its current one; NULL if the driver has to be asked */
    struct allocation *live;   /* every live allocation, */
    struct allocation *turn;   /* and the next whose canaries are due */
    uint64_t live_count;
    struct block *unarmed;             /* blocks whose canaries have yet to be written */
    struct block *overdue;             /* freed blocks whose check no stream is sure to make */
    struct stream *busy;               /* streams that may have unfinished work */
    struct block *cached;              /* free blocks, longest idle first */
    uint64_t live_bytes, cached_bytes; /* in blocks */
    uint64_t needed_bytes, peak_bytes; /* in blocks, were none of them larger than it has to be */
    uint64_t leeway;                   /* that the cache has earned */
    uint64_t freed_bytes;              /* ever; the clock of the quarantine */
    uint64_t overhead;                 /* what live guarded buffers cost beyond their size */
};

struct context {
    CUcontext handle;
    struct device *device;
    CUfunction canary_kernel;
    struct canary_mailbox *mailbox;
    CUdeviceptr mailbox_address;
    struct stream *streams[CANARY_STREAMS];
    _Atomic uint32_t stream_count;
    struct stream *_Atomic own_stream;
    _Atomic uint32_t damages_read;
    _Atomic uint64_t counters_taken; /* of the mailbox's, which are handed out in a circle */
    uint32_t *counters_seen;         /* their values before any core dump let the device run on */
    _Atomic int attachments;         /* by cuCtxAttach */
    CUfunction table_copy_kernel;    /* these two once it has the patches of --thorough */
    _Atomic uint64_t table;          /* the address of its copy of the access table */
    _Atomic bool no_canaries;        /* the canary kernel cannot run here */
    _Atomic bool dying;              /* its fault is being reported */
    _Atomic bool ended;
    _Atomic CUresult error; /* set once its fault has been reported */
    struct context *next;
};

/* Newest first, ended ones included. It can be walked without a lock. */
extern struct context *_Atomic contexts;

/* Called, with no lock held, after a context has been set up. */
extern void (*context_on_new)(void);

/* NULL beyond DEVICE_LIMIT. */
struct device *device_get(int ordinal);

/* These set the context up on first sight, so no lock may be held. NULL if it is not usable. */
struct context *context_get(CUcontext handle);
struct context *context_current(void);

/* NULL if gpuguard has not seen it. */
struct context *context_find(CUcontext handle);

static inline bool context_alive(const struct context *context)
{
    return !context->ended && !context->error;
}

/* Makes the context current on this thread. Pass the result to context_leave. */
bool context_enter(const struct context *context);
void context_leave(bool entered);

/* The page that every mailbox begins with. The first call is made while setting a context up. */
uint32_t *context_queue_control(void);

/* The faults on record so far did not kill this context, so its markers are to go on. */
void context_dismiss_faults(struct context *context);

/* The driver has destroyed it. */
void context_forget(struct context *context);
