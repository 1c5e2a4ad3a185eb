/* Follows the progress of each stream, without asking the driver.
 *
 * A `struct stream` is what gpuguard keeps for one CUstream. Markers are rising numbers that the
 * device writes to the mailbox in stream order. A fence is a point in a stream, passed once its
 * marker or a later one has been written, or once the program has waited for it. */
#pragma once

#include "base/hash.h"
#include "model/context.h"
#include "model/order.h"

#include <sys/types.h>

enum { STREAM_WINDOW = 256, FENCE_SET_SIZE = 4 };

struct stream_key {
    CUstream cu_stream; /* never 0: CU_STREAM_LEGACY, CU_STREAM_PER_THREAD or a handle */
    CUcontext context;  /* of a default stream */
    int64_t thread;     /* of a per-thread stream */
};

/* Never freed, but reused for another CUstream of its context once it is idle. */
struct stream {
    struct context *context;
    uint32_t index;               /* in its context */
    uint32_t number;              /* in the process */
                                  /* These two are read without the state lock. */
    _Atomic uint64_t confirmed;   /* reached, and not by running on after a core dump */
    _Atomic uint64_t last_launch; /* the marker after the program's latest launch */

    /* Held from taking a marker until it is queued, and across a launch and its check. */
    struct lock lock;

    struct stream_key key;
    uint64_t stream_id;
    bool blocking; /* it waits for the legacy stream, and that for it */
    bool is_legacy;
    bool retired;
    bool feeds_graphics; /* it is being captured for a graphics API */
    uint64_t issued;     /* the last marker taken */

    uint64_t ends_with; /* the id of its latest operation, if that launched a kernel; or 0 */
    uint64_t wanted;    /* the highest marker that a fence names */
    uint64_t host_wait; /* work up to this marker may be waiting for the host */
    struct stream *next_waiting;
    uint64_t put_off_at; /* its latest operation when it last was the context's `check_put_off` */
    struct order_stamp order; /* belongs to order.c */
    struct stream_progress {
        uint64_t last_work;    /* the marker after the program's latest work; 0 if not busy */
        uint64_t frees_passed; /* its work from before the free with this serial has finished, */
        uint64_t next_marker;  /* and once this marker has passed, */
        uint64_t next_frees;   /* that holds for this serial */
        bool holds_up_frees;
        struct stream *next_busy;
    } progress; /* belongs to busy.c */
    struct stream_window {
        bool queueing;            /* a thread has chosen canaries, and has yet to launch for them */
        uint32_t unchecked;       /* launches since the last check, */
        uint64_t first_unchecked; /* the first of them, */
        uint32_t covered;         /* and those that need none */
        uint32_t size;
        struct allocation *buffers[STREAM_WINDOW]; /* whose canaries are due */
    } window;                                      /* belongs to heap/canaries.c */
    struct parts parts;
    UT_hash_handle hh;
};

/* A zeroed fence has passed. */
struct fence {
    struct stream *stream;
    uint64_t marker;
};

/* One fence for each of a few streams. */
struct fence_set {
    struct fence fences[FENCE_SET_SIZE];
};

/* NULL if the stream or its context cannot be followed. `per_thread` says
 * what stream 0 means. */
struct stream *stream_get(CUstream cu_stream, bool per_thread);

/* NULL until a created stream has been used. */
struct stream *stream_find(CUstream cu_stream);

/* A stream of gpuguard's own, for checks after the program's work has finished. May be NULL. */
struct stream *stream_own(struct context *context);

/* The stream is about to be destroyed, or went with its context.  */
void stream_retire(struct stream *stream);

/* The driver has destroyed the context, and all its streams' work is over. */
void streams_end_context(struct context *context);

/* Whether the stream, which may be NULL, runs what the program queues, and does not capture it. */
bool stream_takes_work(const struct stream *stream);

/* Whether this thread may queue work there now. */
bool stream_usable(const struct stream *stream);

/* Returns once no other thread is queueing there, and none begins until this one waits again. The
 * second also says whether the stream is usable. */
void stream_await_turn(struct stream *stream);
bool stream_ready(struct stream *stream);

bool stream_capturing(const struct stream *stream);

/* Queues one of gpuguard's own kernels, which has one parameter. */
CUresult stream_launch(const struct stream *stream, CUfunction kernel, uint32_t blocks,
                       uint32_t threads, void *parameter);

/* Queues a canary launch. The caller holds the stream's lock. */
void stream_submit(struct stream *stream, struct canary_launch *launch);

/* These queue a marker, the last after setting `count` words. The fence is zeroed if the stream is
 * not usable. */
struct fence stream_mark(struct stream *stream);
void stream_mark_by_kernel(struct stream *stream);
struct fence stream_fill(struct stream *stream, CUdeviceptr address, uint32_t word, uint64_t count);

/* Has the device say when the work queued so far is done, ahead of the check that will follow it.
 * No fence passes by that. The caller holds the stream's lock. Returns what to give
 * stream_await_signal. */
struct fence stream_signal(struct stream *stream);

/* Spins for a short while. Returns whether the signal came. */
bool stream_await_signal(struct fence signal);

/* A free may wait for this stream, which no other thread can ask about. */
static inline bool stream_marks_own_work(const struct stream *stream)
{
    return stream->key.thread && state.pools_split;
}

/* What `key.thread` is for the calling thread's own stream. */
pid_t stream_thread_id(void);

/* Whether it is the own stream of a thread that is not the caller. */
static inline bool stream_is_other_threads(const struct stream *stream)
{
    return stream->key.thread && stream->key.thread != stream_thread_id();
}

/* True while this thread is queueing gpuguard's own work. */
bool stream_submitting(void);

uint64_t stream_marker(const struct stream *stream);
void stream_confirm(struct stream *stream, uint64_t marker);

/* Work queued so far may not finish until the host does more. */
void stream_add_host_wait(struct stream *stream);

/* Waits for a marker that has been queued. Returns CUDA_SUCCESS,
 * CUDA_ERROR_NOT_READY after `patience` nanoseconds, or the stream's error. */
CUresult fence_await(struct fence fence, uint64_t patience);

/* cuStreamQuery where this thread may ask, else a guess from the markers. */
CUresult stream_query(struct stream *stream);

/* The end of its work if the driver says that it is idle, or else a zeroed fence. */
struct fence stream_end_if_idle(struct stream *stream);

bool fence_passed(struct fence fence);

bool streams_wait_for_host(void);

/* The point after everything that is queued in the stream now. */
struct fence fence_next(struct stream *stream);

/* The same for a caller that will learn from the driver that the stream is idle. The marker is
 * taken and never queued. */
struct fence fence_without_marker(struct stream *stream);

/* The stream's check has to leave out a buffer that its launches were given. The program's wait for
 * them makes up for that. */
static inline void stream_put_off_check(struct stream *stream)
{
    stream->put_off_at = order_latest(stream)->point.serial;
    stream->context->check_put_off = stream;
}

/* Whether a fence names a marker that has not been queued, and whether any has not passed. */
bool stream_owes_marker(const struct stream *stream);
bool stream_has_open_fence(struct stream *stream);

/* Whether work queued on `stream` from now on comes after the fence. `stream` may be NULL. */
static inline bool fence_precedes(struct fence fence, const struct stream *stream)
{
    return fence.stream == stream || fence_passed(fence);
}

/* The same for a launch of ours that was queued behind the operation with serial number `after`. It
 * also comes first if the stream has waited for a later operation of its stream. */
bool fence_runs_before(struct fence launch, uint64_t after, const struct stream *stream);

/* False if the set is full of other streams' fences that have not passed. */
bool fence_set_add(struct fence_set *set, struct fence fence);
bool fence_set_precedes(const struct fence_set *set, const struct stream *stream);
