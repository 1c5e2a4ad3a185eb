/* Follows the progress of each stream, without asking the driver. */
#include "model/stream.h"

#include "base/platform.h"
#include "base/state.h"
#include "record/journal.h"

#include <sys/syscall.h>
#include <unistd.h>

/* A wait that ends this soon has seen no fault, so it need not ask the driver. */
#define BRIEF_WAIT (200 * MICROSECONDS)

static struct stream *waiting_streams;
static THREAD_LOCAL bool submitting;

pid_t stream_thread_id(void)
{
    static THREAD_LOCAL pid_t id;
    return id ? id : (id = (pid_t)syscall(SYS_gettid)); /* glibc 2.28 has no gettid */
}

/* The legacy stream answers with an error while a stream that it would join is capturing. */
static CUresult capture_status(const struct stream *stream, CUstreamCaptureStatus *status)
{
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!state.captures)
        return CUDA_SUCCESS;
    ENTER_CONTEXT(stream->context);
    CUresult result = DRIVER(cuStreamIsCapturing(stream->key.cu_stream, status));
    return result;
}

bool stream_capturing(const struct stream *stream)
{
    CUstreamCaptureStatus status;
    return !capture_status(stream, &status) && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool stream_usable(const struct stream *stream)
{
    CUstreamCaptureStatus status;
    return !stream->retired && !stream->feeds_graphics && context_alive(stream->context) &&
           !stream_is_other_threads(stream) && !capture_status(stream, &status) &&
           status == CU_STREAM_CAPTURE_STATUS_NONE;
}

bool stream_takes_work(const struct stream *stream)
{
    return stream && (!state.captures || stream_usable(stream));
}

/* Stores to this stream's entry of the mailbox's array at `offset`. */
static CUresult write_value(const struct stream *stream, size_t offset, uint64_t value)
{
    CUdeviceptr entry = stream->context->mailbox_address + offset + stream->index * sizeof value;
    return DRIVER(cuStreamWriteValue64_v2(stream->key.cu_stream, entry, value, 0));
}

static void submit(struct stream *stream, struct canary_launch *launch, bool by_kernel)
{
    struct context *context = stream->context;
    launch->mailbox = context->mailbox_address;
    launch->stream = stream->index;
    launch->counter = 0;

    CUresult result = CUDA_ERROR_NOT_SUPPORTED;
    if (!by_kernel) {
        ENTER_CONTEXT(context);
        result = write_value(stream, offsetof(struct canary_mailbox, markers), launch->marker);
    }
    if (result != CUDA_SUCCESS)
        result = stream_launch(stream, context->canary_kernel, most(launch->count, 1),
                               CANARY_THREADS, launch);

    /* Canaries that may never have been written must not be checked. */
    if (result && !driver_error_is_fatal(result) && result != CUDA_ERROR_DEINITIALIZED) {
        context->no_canaries = true;
        journal_note("Canaries on device %d stopped being checked: their kernel failed with CUDA "
                     "error %d. Run gpuguard doctor.",
                     context->device->ordinal, result);
    }
}

void stream_submit(struct stream *stream, struct canary_launch *launch)
{
    submit(stream, launch, launch->count > 0);
}

void stream_await_turn(struct stream *stream)
{
    LOCK_HOLD(&stream->lock);
}

bool stream_ready(struct stream *stream)
{
    LOCK_HOLD(&stream->lock);
    return stream_usable(stream);
}

static struct fence mark(struct stream *stream, bool by_kernel)
{
    LOCK_HOLD(&stream->lock);
    if (!stream_usable(stream))
        return (struct fence){0};
    struct canary_launch launch;
    launch.count = 0;
    launch.marker = ++stream->issued;
    submit(stream, &launch, by_kernel);
    return (struct fence){stream, launch.marker};
}

struct fence stream_mark(struct stream *stream)
{
    return mark(stream, false);
}

void stream_mark_by_kernel(struct stream *stream)
{
    mark(stream, true);
}

struct fence stream_fill(struct stream *stream, CUdeviceptr address, uint32_t word, uint64_t count)
{
    LOCK_HOLD(&stream->lock);
    if (stream_usable(stream))
        DRIVER(cuMemsetD32Async(address, word, count, stream->key.cu_stream));
    return stream_mark(stream);
}

struct fence stream_signal(struct stream *stream)
{
    struct fence signal = {stream, stream->issued + 1};
    ENTER_CONTEXT(stream->context);
    CUresult result = write_value(stream, offsetof(struct canary_mailbox, reached), signal.marker);
    return result == CUDA_SUCCESS ? signal : (struct fence){0};
}

bool stream_await_signal(struct fence signal)
{
    STATE_LET_GO;
    const uint64_t *reached = &signal.stream->context->mailbox->reached[signal.stream->index];
    for (uint64_t start = clock_now(); clock_now() - start < BRIEF_WAIT; processor_pause()) {
        if (__atomic_load_n(reached, __ATOMIC_ACQUIRE) >= signal.marker)
            return true;
    }
    return false;
}

CUresult stream_launch(const struct stream *stream, CUfunction kernel, uint32_t blocks,
                       uint32_t threads, void *parameter)
{
    ENTER_CONTEXT(stream->context);
    submitting = true;
    CUresult result = DRIVER(cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0,
                                            stream->key.cu_stream, &parameter, NULL));
    submitting = false;
    return result;
}

bool stream_submitting(void)
{
    return submitting;
}

uint64_t stream_marker(const struct stream *stream)
{
    return __atomic_load_n(&stream->context->mailbox->markers[stream->index], __ATOMIC_ACQUIRE);
}

void stream_confirm(struct stream *stream, uint64_t marker)
{
    if (stream->confirmed < marker)
        stream->confirmed = marker;
}

void stream_add_host_wait(struct stream *stream)
{
    if (!stream_mark(stream).stream)
        return;
    if (!stream->host_wait) {
        stream->next_waiting = waiting_streams;
        waiting_streams = stream;
    }
    stream->host_wait = stream->issued;
}

bool streams_wait_for_host(void)
{
    while (waiting_streams &&
           fence_passed((struct fence){waiting_streams, waiting_streams->host_wait})) {
        waiting_streams->host_wait = 0;
        waiting_streams = waiting_streams->next_waiting;
    }
    return waiting_streams != NULL || state.host_waits_coming;
}

bool fence_passed(struct fence fence)
{
    return !fence.stream || fence.stream->confirmed >= fence.marker ||
           stream_marker(fence.stream) >= fence.marker || fence.stream->context->ended;
}

static CUresult ask_driver(const struct stream *stream)
{
    ENTER_CONTEXT(stream->context);
    RELAX_CAPTURE_MODE;
    CUresult result = DRIVER(cuStreamQuery(stream->key.cu_stream));
    return result;
}

CUresult stream_query(struct stream *stream)
{
    if (!lock_take_within(&stream->lock, 0))
        return CUDA_ERROR_NOT_READY;
    struct fence last = {stream, stream->issued};
    CUresult result = fence_passed(last) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    if (stream_usable(stream))
        result = ask_driver(stream);
    lock_release(&stream->lock);
    return result;
}

struct fence stream_end_if_idle(struct stream *stream)
{
    if (!lock_take_within(&stream->lock, 0))
        return (struct fence){0};
    /* A wait for an event, and a free behind it, can be queued without the lock. */
    uint64_t latest = order_latest(stream)->point.serial;
    bool idle = stream_usable(stream) && ask_driver(stream) == CUDA_SUCCESS &&
                order_latest(stream)->point.serial == latest;
    lock_release(&stream->lock);
    return idle ? fence_without_marker(stream) : (struct fence){0};
}

/* Returns how long it has been since `start`, once that is `limit` or the fence has passed. */
static uint64_t spin(struct fence fence, uint64_t start, uint64_t limit)
{
    STATE_LET_GO;
    uint64_t waited;
    while ((waited = clock_now() - start) < limit && !fence_passed(fence)) {
        if (waited > 20 * MILLISECONDS)
            state_sleep(100 * MICROSECONDS);
        processor_pause();
    }
    return waited;
}

/* Only the driver knows of a fault, and a dead stream writes no marker. */
CUresult fence_await(struct fence fence, uint64_t patience)
{
    for (uint64_t start = clock_now(), next_query = BRIEF_WAIT; !fence_passed(fence);) {
        uint64_t waited = spin(fence, start, next_query);
        if (fence_passed(fence))
            break;
        CUresult result = fence.stream->context->error ?: stream_query(fence.stream);
        if (result != CUDA_ERROR_NOT_READY || waited > patience)
            return result;
        next_query = waited + least(waited, 2 * MILLISECONDS);
    }
    return CUDA_SUCCESS;
}

struct fence fence_next(struct stream *stream)
{
    stream->wanted = stream->issued + 1;
    return (struct fence){stream, stream->wanted};
}

struct fence fence_without_marker(struct stream *stream)
{
    stream_await_turn(stream);
    stream->issued += stream_owes_marker(stream);
    return (struct fence){stream, stream->issued};
}

bool stream_owes_marker(const struct stream *stream)
{
    return stream->wanted > stream->issued;
}

bool stream_has_open_fence(struct stream *stream)
{
    return !fence_passed((struct fence){stream, most(stream->issued, stream->wanted)});
}

/* The host's clock can run ahead where threads share a stream, so for its waits the marker decides.
 */
bool fence_runs_before(struct fence launch, uint64_t after, const struct stream *stream)
{
    struct order_point next = {launch.stream, after + 1};
    return fence_precedes(launch, stream) ||
           (stream && order_precedes(next, stream) && !order_precedes_all(next));
}

bool fence_set_add(struct fence_set *set, struct fence fence)
{
    struct fence *place = NULL;
    for (size_t i = 0; i < FENCE_SET_SIZE; i++) {
        if (set->fences[i].stream == fence.stream) {
            place = &set->fences[i];
            break;
        }
        if (!place && fence_passed(set->fences[i]))
            place = &set->fences[i];
    }
    if (place)
        *place = fence;
    return place != NULL;
}

bool fence_set_precedes(const struct fence_set *set, const struct stream *stream)
{
    for (size_t i = 0; i < FENCE_SET_SIZE; i++) {
        if (!fence_precedes(set->fences[i], stream))
            return false;
    }
    return true;
}
