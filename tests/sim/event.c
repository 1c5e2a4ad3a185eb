/* Events: a position in a stream, or in a capture. */
#include "sim.h"

struct CUevent_st {
    struct point point;
    uint64_t time;    /* a kernel takes one millisecond */
    uint64_t capture; /* 0 unless it was last recorded in one */
    struct node_set frontier;
    struct CUevent_st *prev, *next;
};

static CUevent events;

static CUevent create(void)
{
    CUevent event = sim_new(sizeof *event);
    DL_APPEND(events, event);
    return event;
}

static void destroy(CUevent event)
{
    DL_DELETE(events, event);
    node_set_clear(&event->frontier);
    free(event);
}

CUresult event_record(CUevent event, CUstream stream)
{
    node_set_clear(&event->frontier);
    event->capture = capture_id(stream);
    event->time = stream->kernel_count;
    for (size_t i = 0; i < stream->frontier.count; i++)
        node_set_add(&event->frontier, stream->frontier.nodes[i]);
    if (event->capture)
        return CUDA_SUCCESS;
    return stream_submit(stream, &(struct work){.type = CU_GRAPH_NODE_TYPE_EMPTY})
               ?: DO(event->point = stream_end(stream));
}

static CUresult await(CUstream stream, CUevent event)
{
    if (event->capture || stream->capture)
        return capture_join(stream, event->capture, &event->frontier);
    struct work work = {CU_GRAPH_NODE_TYPE_WAIT_EVENT, .awaited = event->point};
    return stream_submit(stream, &work);
}

static CUresult check_queryable(CUevent event)
{
    return REQUIRE(event, INVALID_HANDLE)
               ?: REQUIRE(!event->capture, CAPTURED_EVENT) ?: capture_refuse_unsafe_call();
}

API(cuEventCreate, (CUevent * event, IGNORE unsigned flags),
    context_check() ?: ANSWER(event, create()))
API(cuEventDestroy_v2, (CUevent event), REQUIRE(event, INVALID_HANDLE) ?: DO(destroy(event)))
API(cuEventQuery, (CUevent event),
    check_queryable(event) ?: REQUIRE(point_passed(event->point), NOT_READY)
                           ?: point_wait(event->point))
API(cuEventSynchronize, (CUevent event), check_queryable(event) ?: point_wait(event->point))
API(cuEventElapsedTime_v2, (float *milliseconds, CUevent start, CUevent end),
    check_queryable(start) ?: check_queryable(end) ?: REQUIRE(point_passed(end->point), NOT_READY)
        ?: ANSWER(milliseconds, (float)(end->time - start->time)))
API_PTSZ(cuEventRecord, (CUevent event, CUstream stream),
         stream_find(&stream) ?: event_record(event, stream))
API_PTSZ(cuEventRecordWithFlags, (CUevent event, CUstream stream, unsigned flags),
         stream_find(&stream) ?: REQUIRE(flags == 0, NOT_SUPPORTED) ?: event_record(event, stream))
API_PTSZ(cuStreamWaitEvent, (CUstream stream, CUevent event, IGNORE unsigned flags),
         stream_find(&stream) ?: await(stream, event))
