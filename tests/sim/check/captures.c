/* Rules of stream capture. */
#include "rules.h"

#include <pthread.h>

#define GLOBAL CU_STREAM_CAPTURE_MODE_GLOBAL
#define RELAXED CU_STREAM_CAPTURE_MODE_RELAXED

static CUgraph graph;

/* A blocking stream that has captured one kernel so far. */
static CUstream capturing(CUstreamCaptureMode mode)
{
    CUstream stream = new_stream(0);
    OK(cuStreamBeginCapture(stream, mode));
    OK(launch_count(MARK(0), stream));
    return stream;
}

static CUstream joined_to(CUstream origin)
{
    CUstream stream = new_stream(0);
    CUevent event;
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, origin));
    OK(cuStreamWaitEvent(stream, event, 0));
    return stream;
}

static CUstreamCaptureStatus status_of(CUstream stream)
{
    CUstreamCaptureStatus status;
    OK(cuStreamIsCapturing(stream, &status));
    return status;
}

static const _Atomic uint32_t *attach_to_capture(CUstream stream)
{
    CUstreamCaptureStatus status;
    OK(cuStreamGetCaptureInfo(stream, &status, NULL, &graph, NULL, NULL, NULL));
    return attach_object(graph);
}

static CUresult allocate(void)
{
    CUdeviceptr buffer;
    return cuMemAlloc(&buffer, 4);
}

static void *allocate_in_context(void *result)
{
    *(CUresult *)result = cuCtxSetCurrent(context) ?: allocate();
    return NULL;
}

static CUresult allocate_in_another_thread(void)
{
    pthread_t thread;
    CUresult result;
    assert_int_equal(pthread_create(&thread, NULL, allocate_in_context, &result), 0);
    pthread_join(thread, NULL);
    return result;
}

RULE(captured_work_does_not_run)
{
    CUstream stream = capturing(GLOBAL);
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    FAILS(cuStreamBeginCapture(stream, GLOBAL), ILLEGAL_STATE);
    OK(cuStreamEndCapture(stream, &graph));
    FAILS(cuStreamEndCapture(stream, &graph), ILLEGAL_STATE);
    OK(cuCtxSynchronize());
    EQUAL(board->marks[0], 0);
    FAILS(cuStreamBeginCapture(CU_STREAM_LEGACY, GLOBAL), STREAM_CAPTURE_UNSUPPORTED);
}

RULE(an_allocation_ends_a_capture_unless_the_mode_allows_it)
{
    CUstream stream = capturing(GLOBAL);
    FAILS(allocate(), STREAM_CAPTURE_UNSUPPORTED);
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    FAILS(launch_count(MARK(0), stream), STREAM_CAPTURE_INVALIDATED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);

    stream = capturing(GLOBAL);
    FAILS(allocate_in_another_thread(), STREAM_CAPTURE_UNSUPPORTED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);

    stream = capturing(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    WORKS(allocate_in_another_thread());
    WORKS(cuStreamEndCapture(stream, &graph));

    stream = capturing(RELAXED);
    WORKS(allocate());
    WORKS(cuStreamEndCapture(stream, &graph));
}

RULE(a_relaxed_thread_can_work_beside_a_capture)
{
    CUstream other = new_stream(CU_STREAM_NON_BLOCKING), stream = capturing(GLOBAL);
    CUstreamCaptureMode mode = RELAXED;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    EQUAL(mode, GLOBAL);
    WORKS(allocate());
    CUdeviceptr mapped = new_mapping(CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    WORKS(launch_count(mapped, other));
    WORKS(cuStreamSynchronize(other));
    WORKS(cuStreamQuery(other));
    WORKS(cuMemUnmap(mapped, GRANULE));
    WORKS(cuStreamEndCapture(stream, &graph));
}

RULE(a_wait_ends_a_capture)
{
    CUstream stream = capturing(RELAXED);
    FAILS(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);

    stream = capturing(RELAXED);
    FAILS(cuStreamQuery(stream), STREAM_CAPTURE_UNSUPPORTED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);

    CUstream other = new_stream(CU_STREAM_NON_BLOCKING);
    stream = capturing(GLOBAL);
    FAILS(cuStreamSynchronize(other), STREAM_CAPTURE_UNSUPPORTED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
}

RULE(the_legacy_stream_ends_the_capture_of_a_blocking_stream)
{
    CUstream stream = capturing(RELAXED);
    CUstreamCaptureStatus status;
    FAILS(cuStreamIsCapturing(CU_STREAM_LEGACY, &status), STREAM_CAPTURE_IMPLICIT);
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    FAILS(launch_count(MARK(0), CU_STREAM_LEGACY), STREAM_CAPTURE_IMPLICIT);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);

    stream = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuStreamBeginCapture(stream, RELAXED));
    WORKS(launch_count(MARK(0), CU_STREAM_LEGACY));
    WORKS(cuStreamEndCapture(stream, &graph));
}

RULE(an_event_brings_a_stream_into_a_capture)
{
    CUstream origin = capturing(GLOBAL), branch = joined_to(origin);
    EQUAL(status_of(branch), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    OK(launch_count(MARK(1), branch));
    FAILS(cuStreamEndCapture(origin, &graph), STREAM_CAPTURE_UNJOINED);
    EQUAL(status_of(origin), CU_STREAM_CAPTURE_STATUS_NONE);
    EQUAL(status_of(branch), CU_STREAM_CAPTURE_STATUS_NONE);
}

RULE(destroying_its_stream_ends_a_capture)
{
    CUstream origin = capturing(GLOBAL), branch = joined_to(origin);
    const _Atomic uint32_t *destroyed = attach_to_capture(origin);
    WORKS(cuStreamDestroy(origin));
    EQUAL(status_of(branch), CU_STREAM_CAPTURE_STATUS_NONE);
    WORKS(allocate());
    WORKS(allocate_in_another_thread());
    WORKS(launch_count(MARK(1), CU_STREAM_LEGACY));
    WORKS(cuCtxSynchronize());
    EQUAL(board->marks[0], 0);
    EQUAL(reaches(destroyed, 1), true);
}

RULE(destroying_a_joined_stream_leaves_the_capture)
{
    CUstream origin = capturing(GLOBAL);
    WORKS(cuStreamDestroy(joined_to(origin)));
    EQUAL(status_of(origin), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    WORKS(cuStreamEndCapture(origin, &graph));
}

RULE(a_reset_ends_a_capture)
{
    const _Atomic uint32_t *destroyed = attach_to_capture(capturing(GLOBAL));
    WORKS(cuDevicePrimaryCtxReset(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    WORKS(allocate());
    WORKS(allocate_in_another_thread());
    WORKS(cuCtxSynchronize());
    EQUAL(reaches(destroyed, 1), true);
}

RULE(destroying_its_context_ends_a_capture)
{
    CUcontext primary = context, own;
    OK(cuCtxCreate(&own, NULL, 0, 0));
    scene_enter(own);
    capturing(GLOBAL);
    WORKS(cuCtxDestroy(own));
    OK(cuCtxSetCurrent(context = primary));
    WORKS(allocate());
    WORKS(allocate_in_another_thread());
}

RULE(a_peer_copy_cannot_be_captured)
{
    CUdeviceptr buffer;
    CUcontext other;
    OK(cuCtxCreate(&other, NULL, 0, 0));
    OK(cuMemAlloc(&buffer, 4));
    OK(cuCtxSetCurrent(context));
    CUdeviceptr own = new_mapping(CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    CUstream stream = capturing(RELAXED);
    FAILS(cuMemcpyPeerAsync(buffer, other, own, context, 4, stream), STREAM_CAPTURE_UNSUPPORTED);
}

RULE(a_stream_outside_a_capture_can_be_asked_about_itself)
{
    CUstream other = new_stream(0), stream = capturing(GLOBAL);
    CUstreamCaptureMode mode = RELAXED;
    unsigned long long id;
    unsigned flags;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    WORKS(cuStreamGetId(other, &id));
    WORKS(cuStreamGetFlags(other, &flags));
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    WORKS(cuStreamEndCapture(stream, &graph));
}

RULE(asking_the_legacy_stream_whether_it_is_green_ends_a_capture)
{
    CUstream stream = capturing(GLOBAL);
    CUstreamCaptureMode mode = RELAXED;
    CUgreenCtx green;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    FAILS(cuStreamGetGreenCtx(CU_STREAM_LEGACY, &green), STREAM_CAPTURE_IMPLICIT);
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
}
