/* The calls that begin and end a stream capture. */
#include "heap/keeper.h"
#include "journal/journal.h"
#include "launch/capture.h"
#include "preload/hook.h"

#define BEGINS_CAPTURE(name, parameters, arguments)                                                \
    HOOK_PAIR(name, _ptsz, parameters, arguments)                                                  \
    {                                                                                              \
        struct lane *lane = lane_get(stream, call.per_thread);                                     \
        capture_beginning(lane);                                                                   \
        CUresult result = real arguments;                                                          \
        capture_begun(lane, result == CUDA_SUCCESS);                                               \
        return result;                                                                             \
    }

BEGINS_CAPTURE(cuStreamBeginCapture, (CUstream stream), (stream))
BEGINS_CAPTURE(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), (stream, mode))
BEGINS_CAPTURE(cuStreamBeginCaptureToGraph,
               (CUstream stream, CUgraph graph, const CUgraphNode *after,
                const CUgraphEdgeData *edges, size_t count, CUstreamCaptureMode mode),
               (stream, graph, after, edges, count, mode))

/* Some errors end the capture and some do not, so the stream is asked. */
HOOK_PAIR(cuStreamEndCapture, _ptsz, (CUstream stream, CUgraph *graph), (stream, graph))
{
    struct lane *lane = lane_get(stream, call.per_thread);
    bool was_capturing = lane && lane_capturing(lane);
    CUresult result = real(stream, graph);
    if (result == CUDA_SUCCESS || (was_capturing && !lane_capturing(lane)))
        capture_ended(lane);
    return result;
}

/* The driver first releases the graph's user objects, and with them its buffers. */
HOOK_PAIR(cuStreamBeginRecaptureToGraph, _ptsz,
          (CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
           CUgraphRecaptureCallback callback, void *data),
          (stream, mode, graph, callback, data))
{
    struct lane *lane = lane_get(stream, call.per_thread);
    capture_beginning(lane);
    CUresult result = real(stream, mode, graph, callback, data);
    capture_begun(lane, result == CUDA_SUCCESS);
    if (result == CUDA_SUCCESS)
        keeper_graph_destroyed(graph);
    return result;
}

/* The stream's work goes into a Vulkan command buffer, and runs whenever that is submitted. */
HOOK_PAIR(cuStreamBeginCaptureToCig, _ptsz, (CUstream stream, CUstreamCigCaptureParams *how),
          (stream, how))
{
    struct lane *lane = lane_get(stream, call.per_thread);
    capture_beginning(lane);
    bool already = lane && atomic_exchange(&lane->feeds_graphics, true);
    CUresult result = real(stream, how);
    capture_begun(lane, result == CUDA_SUCCESS);
    if (result == CUDA_SUCCESS)
        journal_note("Kernels that were captured for a graphics API have guard pages, but their "
                     "launches are not watched.");
    else if (lane)
        lane->feeds_graphics = already;
    return result;
}

HOOK_PAIR(cuStreamEndCaptureToCig, _ptsz, (CUstream stream), (stream))
{
    struct lane *lane = lane_get(stream, call.per_thread);
    CUresult result = real(stream);
    if (result == CUDA_SUCCESS && lane)
        lane->feeds_graphics = false;
    if (result == CUDA_SUCCESS)
        capture_ended(lane);
    return result;
}
