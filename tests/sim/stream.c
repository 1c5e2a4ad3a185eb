/* Streams: a queue and a worker thread each. */
#include "sim.h"

enum { QUEUE_DEPTH = 1024 }; /* past this a call waits, as on a GPU */

/* Tickets rise across all streams, which gives the order between the legacy stream and the rest. */
struct step {
    uint64_t ticket;
    struct point after;
    struct step *prev, *next;
    struct work work;
};

CUstream streams;

CUstream stream_new(CUcontext context, unsigned flags)
{
    CUstream stream = sim_new(sizeof *stream);
    stream->context = context;
    stream->flags = flags;
    stream->id = sim_next_id();
    LL_PREPEND(streams, stream);
    return stream;
}

static _Thread_local CUstream own[MAX_DEVICES];
static void destroy(CUstream stream);

static void destroy_own_streams(IGNORE void *unused)
{
    sim_lock();
    for (int device = 0; device < MAX_DEVICES; device++) {
        if (own[device])
            destroy(own[device]);
    }
    sim_unlock();
}

static CUstream own_stream(CUcontext context)
{
    static pthread_key_t ends_with_thread;
    static bool has_key;
    if (!has_key)
        has_key = pthread_key_create(&ends_with_thread, destroy_own_streams) == 0;
    pthread_setspecific(ends_with_thread, own);
    CUstream *stream = &own[context->device];
    if (!*stream || (*stream)->destroyed || (*stream)->context != context)
        *stream = stream_new(context, 0);
    return *stream;
}

CUresult stream_find(CUstream *stream)
{
    if (!*stream)
        *stream = default_stream;
    if (*stream != CU_STREAM_LEGACY && *stream != CU_STREAM_PER_THREAD)
        return REQUIRE(!(*stream)->destroyed, INVALID_HANDLE) ?: context_error((*stream)->context);
    CUcontext context = context_current();
    CUresult error = context_error(context);
    if (!error)
        *stream = *stream == CU_STREAM_LEGACY ? context->legacy_stream : own_stream(context);
    return error;
}

bool point_passed(struct point point)
{
    return !point.stream || !point.stream->steps || point.stream->steps->ticket > point.ticket;
}

/* Whether earlier work that the legacy stream's rules tie to this stream is still unfinished. */
static bool held_back(CUstream stream, uint64_t ticket)
{
    CUstream legacy = stream->context->legacy_stream;
    if (stream != legacy)
        return !(stream->flags & CU_STREAM_NON_BLOCKING) &&
               !point_passed((struct point){legacy, ticket});
    for (CUstream other = streams; other; other = other->next) {
        if (other != stream && other->context == stream->context &&
            !(other->flags & CU_STREAM_NON_BLOCKING) &&
            !point_passed((struct point){other, ticket}))
            return true;
    }
    return false;
}

static void *work_through(void *argument)
{
    CUstream stream = argument;
    sim_lock();
    while (stream->steps || !stream->destroyed) {
        struct step *step = stream->steps;
        if (!step || held_back(stream, step->ticket) || !point_passed(step->after)) {
            sim_wait();
            continue;
        }
        work_run(stream->context, &step->work);
        DL_DELETE(stream->steps, step);
        stream->step_count--;
        work_clear(&step->work);
        free(step);
        sim_announce();
    }
    sim_unlock();
    return NULL;
}

CUresult stream_submit_after(CUstream stream, const struct work *work, struct point *earlier)
{
    if (stream->capture)
        return capture_add(stream, work);
    CUresult error = capture_refuse_wait(stream);
    if (error)
        return error;
    struct step *step = sim_new(sizeof *step);
    step->ticket = sim_next_id();
    step->after = *earlier;
    *earlier = (struct point){stream, step->ticket};
    work_copy(&step->work, work);
    DL_APPEND(stream->steps, step);
    stream->step_count++;
    stream->kernel_count += work->type == CU_GRAPH_NODE_TYPE_KERNEL;
    if (!stream->has_worker)
        sim_spawn(work_through, stream);
    stream->has_worker = true;
    sim_announce();
    while (stream->step_count > QUEUE_DEPTH && !context_error(stream->context))
        sim_wait();
    return CUDA_SUCCESS;
}

CUresult stream_submit(CUstream stream, const struct work *work)
{
    if (stream->feeds_graphics)
        return CUDA_SUCCESS;
    return stream_submit_after(stream, work, &(struct point){0});
}

struct point stream_end(CUstream stream)
{
    return (struct point){stream, sim_next_id()};
}

CUresult point_wait(struct point point)
{
    while (!point_passed(point) && !context_error(point.stream->context))
        sim_wait();
    return point.stream ? context_error(point.stream->context) : CUDA_SUCCESS;
}

/* The legacy stream counts as busy while a blocking stream is, but not the other way round. */
static bool is_busy(struct point end)
{
    bool legacy = end.stream == end.stream->context->legacy_stream;
    return !point_passed(end) || (legacy && held_back(end.stream, end.ticket));
}

CUresult stream_synchronize(CUstream stream)
{
    struct point end = stream_end(stream);
    while (is_busy(end) && !context_error(stream->context))
        sim_wait();
    return context_error(stream->context);
}

CUresult streams_drain(CUcontext context)
{
    uint64_t now = sim_next_id();
    for (CUstream stream = streams; stream; stream = stream->next) {
        if (stream->context == context)
            point_wait((struct point){stream, now});
    }
    return context_error(context);
}

static void destroy(CUstream stream)
{
    capture_leave(stream);
    stream->destroyed = true;
    sim_announce();
}

void streams_destroy(CUcontext context)
{
    for (CUstream stream = streams; stream; stream = stream->next) {
        if (stream->context == context)
            destroy(stream);
    }
}

static CUresult find_to_wait(CUstream *stream)
{
    return stream_find(stream) ?: REQUIRE(!(*stream)->feeds_graphics, STREAM_CAPTURE_UNSUPPORTED) ?: capture_refuse_wait(*stream) ?: capture_refuse_unsafe_call();
}

static CUresult submit_host(CUstream stream, struct host_work host)
{
    return stream_find(&stream)
               ?: lag(stream_submit(stream, &(struct work){CU_GRAPH_NODE_TYPE_HOST, .host = host}));
}

static CUresult submit_value(CUstream stream, struct value_work value)
{
    struct work work = {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, .value = value};
    return stream_find(&stream)
               ?: REQUIRE(region_find(value.address) && value.address % value.width == 0,
                          INVALID_VALUE)
               ?: stream_submit(stream, &work);
}

API(cuStreamCreate, (CUstream * stream, unsigned flags),
    context_check() ?: ANSWER(stream, stream_new(context_current(), flags)))
API(cuStreamCreateWithPriority, (CUstream * stream, unsigned flags, IGNORE int priority),
    context_check() ?: ANSWER(stream, stream_new(context_current(), flags)))
API(cuStreamDestroy_v2, (CUstream stream),
    REQUIRE(stream > CU_STREAM_PER_THREAD, INVALID_HANDLE) ?: stream_find(&stream)
                                                           ?: DO(destroy(stream)))
API_PTSZ(cuStreamGetCtx, (CUstream stream, CUcontext *context),
         stream_find(&stream) ?: ANSWER(context, stream->context))
API_PTSZ(cuStreamGetId, (CUstream stream, unsigned long long *id),
         stream_find(&stream) ?: ANSWER(id, stream->id))
API_PTSZ(cuStreamGetFlags, (CUstream stream, unsigned *flags),
         stream_find(&stream) ?: ANSWER(flags, stream->flags))
API_PTSZ(cuStreamQuery, (CUstream stream),
         find_to_wait(&stream) ?: REQUIRE(!is_busy(stream_end(stream)), NOT_READY))
API_PTSZ(cuStreamSynchronize, (CUstream stream),
         find_to_wait(&stream) ?: stream_synchronize(stream))
API_PTSZ(cuLaunchHostFunc, (CUstream stream, CUhostFn function, void *data),
         submit_host(stream, (struct host_work){.function = function, .data = data}))
API_PTSZ(cuStreamAddCallback,
         (CUstream stream, CUstreamCallback callback, void *data, IGNORE unsigned flags),
         submit_host(stream, (struct host_work){NULL, callback, stream, data}))

#define VALUE_API(name, type, wait)                                                                \
    API_PTSZ(name, (CUstream stream, CUdeviceptr address, type value, unsigned flags),             \
             submit_value(stream, (struct value_work){address, value, sizeof value, flags, wait}))

VALUE_API(cuStreamWriteValue32_v2, cuuint32_t, false)
VALUE_API(cuStreamWriteValue64_v2, cuuint64_t, false)
VALUE_API(cuStreamWaitValue32_v2, cuuint32_t, true)
VALUE_API(cuStreamWaitValue64_v2, cuuint64_t, true)
API_PTSZ(cuLaunchHostFunc_v2,
         (CUstream stream, CUhostFn function, void *data, IGNORE unsigned mode),
         submit_host(stream, (struct host_work){.function = function, .data = data}))
