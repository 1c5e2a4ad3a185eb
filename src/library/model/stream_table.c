/* Finds the struct for each of the program's streams, and reuses those of streams that have gone.
 */
#include "model/stream.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "base/state.h"
#include "record/journal.h"

#include <string.h>

static struct stream *streams;
static uint32_t stream_total;

static struct stream *find(const struct stream_key *key)
{
    struct stream *stream;
    HASH_FIND(hh, streams, key, sizeof *key, stream);
    return stream;
}

void stream_retire(struct stream *stream)
{
    stream_await_turn(stream);
    if (!stream->retired)
        HASH_DEL(streams, stream);
    stream->retired = true;
}

/* A struct's place in the vector clocks goes with it, so its next stream seems to come after its
 * last. That is true once the host has waited for the last one. Every clock has an entry for each
 * struct, so only this many are kept back for that; a buffer's history is far shorter. */
enum { KEPT_FOR_ORDER = 64 };

static bool take_over(struct stream *stream)
{
    if (!stream || stream->lock.owner)
        return false;
    order_host_waits(order_latest(stream));
    stream_retire(stream);
    return true;
}

/* When the structs run out, that of any thread's own stream is taken if it is idle: nothing tells
 * us when one of those goes.  */
static struct stream *take_stream(struct context *context)
{
    uint32_t count = context->stream_count, kept = 0;
    struct stream *oldest = NULL;
    for (uint32_t i = 0; i < count; i++) {
        struct stream *stream = context->streams[i];
        if (!(stream->retired || (count == CANARY_STREAMS && stream->key.thread)) ||
            stream_has_open_fence(stream))
            continue;
        struct order_point last = order_latest(stream)->point;
        if (order_precedes_all(last) && take_over(stream))
            return stream;
        kept++;
        if (!oldest || last.serial < order_latest(oldest)->point.serial)
            oldest = stream;
    }
    if ((kept >= KEPT_FOR_ORDER || count == CANARY_STREAMS) && take_over(oldest))
        return oldest;
    if (count == CANARY_STREAMS)
        return NULL;
    struct stream *stream = calloc_or_die(1, sizeof *stream);
    stream->context = context;
    stream->index = count;
    stream->number = stream_total++;
    stream->lock = (struct lock){.rank = LOCK_STREAM};
    context->streams[count] = stream;
    context->stream_count = count + 1;
    return stream;
}

static struct stream *create(const struct stream_key *key)
{
    CUcontext handle = key->context;
    unsigned long long id = 0;
    unsigned flags = CU_STREAM_DEFAULT;
    if (key->cu_stream != CU_STREAM_LEGACY && key->cu_stream != CU_STREAM_PER_THREAD) {
        if (DRIVER(cuStreamGetCtx(key->cu_stream, &handle)) != CUDA_SUCCESS)
            return NULL;
        /* Asking a capturing stream would spoil the capture, so the calls that draw a stream into
         * one look it up first. */
        CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
        RELAX_CAPTURE_MODE;
        if (state.captures)
            DRIVER(cuStreamIsCapturing(key->cu_stream, &status));
        if (status == CU_STREAM_CAPTURE_STATUS_NONE) {
            DRIVER(cuStreamGetId(key->cu_stream, &id));
            DRIVER(cuStreamGetFlags(key->cu_stream, &flags));
        }
    }
    struct context *context = context_get(handle);
    if (!context)
        return NULL;

    struct stream *stream = find(key);
    if (!stream && (stream = take_stream(context))) {
        stream->key = *key;
        stream->stream_id = id;
        stream->is_legacy = key->cu_stream == CU_STREAM_LEGACY;
        stream->blocking = !stream->is_legacy && !(flags & CU_STREAM_NON_BLOCKING);
        context->has_blocking_streams |= stream->blocking;
        stream->parts = (struct parts){0};
        stream->retired = false;
        stream->feeds_graphics = false;
        HASH_ADD(hh, streams, key, sizeof *key, stream);
    }
    if (!stream)
        journal_note("Some streams were not watched: a context had more than %d.", CANARY_STREAMS);
    return stream;
}

struct stream *stream_get(CUstream cu_stream, bool per_thread)
{
    struct stream_key key = {.cu_stream = cu_stream};
    if (!cu_stream)
        key.cu_stream = per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (key.cu_stream == CU_STREAM_PER_THREAD)
        key.thread = stream_thread_id();
    if (key.thread || key.cu_stream == CU_STREAM_LEGACY)
        DRIVER(cuCtxGetCurrent(&key.context));

    static THREAD_LOCAL struct stream *last_used;
    if (!last_used || last_used->retired || memcmp(&last_used->key, &key, sizeof key) != 0)
        last_used = find(&key) ?: create(&key);
    return last_used;
}

struct stream *stream_find(CUstream cu_stream)
{
    return find(&(struct stream_key){.cu_stream = cu_stream});
}

struct stream *stream_own(struct context *context)
{
    if (!context->own_stream && context_alive(context)) {
        ENTER_CONTEXT(context);
        RELAX_CAPTURE_MODE;
        CUstream cu_stream;
        struct stream *made = DRIVER(cuStreamCreate(&cu_stream, CU_STREAM_NON_BLOCKING))
                                  ? NULL
                                  : stream_get(cu_stream, false);
        /* If two threads get here together, both use the first one's, and the other stays idle. */
        context->own_stream = context->own_stream ?: made;
    }
    return context->own_stream;
}

/* Markers go on rising if the structs are reused, so that old fences stay passed. */
void streams_end_context(struct context *context)
{
    context_forget(context);
    for (uint32_t i = 0; i < context->stream_count; i++) {
        struct stream *stream = context->streams[i];
        stream_retire(stream);
        stream_confirm(stream, fence_without_marker(stream).marker);
    }
}
