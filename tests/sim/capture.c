/* Stream capture, and the calls that are illegal during it. */
#include "sim.h"

struct capture {
    uint64_t id;
    CUgraph graph;
    CUstream origin;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool invalidated;
    struct capture *next;
};

static struct capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static CUresult invalidate(struct capture *capture, CUresult error)
{
    capture->invalidated = true;
    return error;
}

uint64_t capture_id(CUstream stream)
{
    return stream->capture ? stream->capture->id : 0;
}

CUresult capture_refuse_unsafe_call(void)
{
    CUresult error = CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next) {
        bool own = pthread_equal(capture->thread, pthread_self());
        CUstreamCaptureMode laxer = capture->mode > thread_mode ? capture->mode : thread_mode;
        if (own ? laxer != CU_STREAM_CAPTURE_MODE_RELAXED : laxer == CU_STREAM_CAPTURE_MODE_GLOBAL)
            error = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return error;
}

/* The capture of a blocking stream, which any use of the legacy stream would depend on. */
static struct capture *implied_capture(CUstream stream)
{
    if (!captures || stream != stream->context->legacy_stream)
        return NULL;
    for (CUstream other = streams; other; other = other->next) {
        if (other->capture && other->context == stream->context &&
            !(other->flags & CU_STREAM_NON_BLOCKING))
            return other->capture;
    }
    return NULL;
}

CUresult capture_refuse_wait(CUstream stream)
{
    if (stream->capture)
        return invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    struct capture *implied = implied_capture(stream);
    return implied ? invalidate(implied, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) : CUDA_SUCCESS;
}

CUresult capture_refuse_drain(CUcontext context)
{
    CUresult error = CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next) {
        if (capture->origin->context == context)
            error = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return error;
}

void simcuda_invalidate_captures(void)
{
    sim_lock();
    capture_refuse_drain(context_current());
    sim_unlock();
}

CUresult capture_add(CUstream stream, const struct work *work)
{
    if (stream->capture->invalidated)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (work->type == CU_GRAPH_NODE_TYPE_HOST && work->host.callback)
        return capture_refuse_wait(stream);
    CUgraphNode node = graph_add(stream->capture->graph, &stream->frontier, work);
    node_set_clear(&stream->frontier);
    node_set_add(&stream->frontier, node);
    return CUDA_SUCCESS;
}

CUresult capture_join(CUstream stream, uint64_t wanted, const struct node_set *frontier)
{
    struct capture *capture;
    if (!wanted)
        return invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    LL_SEARCH_SCALAR(captures, capture, id, wanted);
    if (!capture)
        return CUDA_ERROR_INVALID_VALUE;
    if (stream->capture && stream->capture != capture)
        return invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    stream->capture = capture;
    for (size_t i = 0; i < frontier->count; i++) {
        if (!node_set_has(&stream->frontier, frontier->nodes[i]))
            node_set_add(&stream->frontier, frontier->nodes[i]);
    }
    return CUDA_SUCCESS;
}

static CUresult begin(CUstream stream, CUstreamCaptureMode mode)
{
    if (stream == stream->context->legacy_stream)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    struct capture *capture = stream->capture = sim_new(sizeof *capture);
    *capture =
        (struct capture){sim_next_id(), graph_new(), stream, mode, pthread_self(), false, NULL};
    LL_PREPEND(captures, capture);
    return CUDA_SUCCESS;
}

static bool is_joined(const struct capture *capture)
{
    const struct node_set *all = &capture->graph->nodes;
    for (size_t i = all->count; i-- > 0;) {
        if (!node_set_has(&capture->origin->frontier, all->nodes[i]) &&
            graph_is_leaf(all->nodes[i]))
            return false;
    }
    return true;
}

static void release(CUstream member)
{
    member->capture = NULL;
    node_set_clear(&member->frontier);
}

static void forget(struct capture *capture)
{
    for (CUstream member = streams; member; member = member->next) {
        if (member->capture == capture)
            release(member);
    }
    LL_DELETE(captures, capture);
    free(capture);
}

static CUresult end(CUstream stream, CUgraph *graph)
{
    struct capture *capture = stream->capture;
    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->origin != stream)
        return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
    CUresult error = REQUIRE(!capture->invalidated, STREAM_CAPTURE_INVALIDATED)
                         ?: REQUIRE(is_joined(capture), STREAM_CAPTURE_UNJOINED);
    *graph = error ? NULL : capture->graph;
    if (error)
        graph_free(capture->graph);
    forget(capture);
    return error;
}

/* The capture ends with the stream that began it. */
void capture_leave(CUstream stream)
{
    struct capture *capture = stream->capture;
    if (capture && capture->origin == stream) {
        graph_free(capture->graph);
        forget(capture);
    }
    release(stream);
}

static CUresult describe(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                         CUgraph *graph, const CUgraphNode **frontier,
                         const CUgraphEdgeData **edges, size_t *count)
{
    CUresult error =
        stream_find(&stream) ?: REQUIRE(!implied_capture(stream), STREAM_CAPTURE_IMPLICIT);
    if (error)
        return error;
    const struct capture *capture = stream->capture;
    if (!capture)
        return ANSWER(status, CU_STREAM_CAPTURE_STATUS_NONE);
    if (capture->invalidated)
        return ANSWER(status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    (void)ANSWER(id, capture->id);
    (void)ANSWER(graph, capture->graph);
    (void)ANSWER(frontier, stream->frontier.nodes);
    (void)ANSWER(edges, NULL);
    (void)ANSWER(count, stream->frontier.count);
    return ANSWER(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

static void exchange_mode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode earlier = thread_mode;
    thread_mode = *mode;
    *mode = earlier;
}

API(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode * mode), DO(exchange_mode(mode)))
API_PTSZ(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode),
         stream_find(&stream) ?: begin(stream, mode))
/* Played as a capture into a new graph. */
API_PTSZ(cuStreamBeginRecaptureToGraph,
         (CUstream stream, CUstreamCaptureMode mode, IGNORE CUgraph graph,
          IGNORE CUgraphRecaptureCallback callback, IGNORE void *data),
         stream_find(&stream) ?: begin(stream, mode))
API_PTSZ(cuStreamEndCapture, (CUstream stream, CUgraph *graph),
         stream_find(&stream) ?: end(stream, graph))
API_PTSZ(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status),
         describe(stream, status, NULL, NULL, NULL, NULL, NULL))
API_PTSZ(cuStreamGetCaptureInfo_v2,
         (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
          const CUgraphNode **frontier, size_t *count),
         describe(stream, status, id, graph, frontier, NULL, count))
API_PTSZ(cuStreamGetCaptureInfo_v3,
         (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
          const CUgraphNode **frontier, const CUgraphEdgeData **edges, size_t *count),
         describe(stream, status, id, graph, frontier, edges, count))
