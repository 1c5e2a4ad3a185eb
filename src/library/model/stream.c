/* Follows the progress of each stream, without asking the driver. */
#include "model/stream.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "record/journal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HASH_FUNCTION(key, size, hash) ((hash) = hash_of((const struct stream_key *)(key)))
#include <uthash.h>

static unsigned hash_of(const struct stream_key *key)
{
    return (unsigned)hash_mix(hash_mix((uintptr_t)key->cu_stream, (uintptr_t)key->context),
                              (uint64_t)key->thread);
}

struct stream_entry {
    struct stream_key key;
    struct stream *stream;
    UT_hash_handle hh;
};

static struct stream_entry *entries;
static struct stream *waiting_streams;
static uint32_t stream_total;
static _Atomic uint64_t retirements;

static THREAD_LOCAL bool submitting;
static THREAD_LOCAL struct {
    struct stream_key key;
    struct stream *stream;
    uint64_t retirements;
} last_used;

static pid_t thread_id(void)
{
    static THREAD_LOCAL pid_t id;
    return id ? id : (id = (pid_t)syscall(SYS_gettid)); /* glibc 2.28 has no gettid */
}

static struct stream *find(const struct stream_key *key)
{
    struct stream_entry *entry;
    HASH_FIND(hh, entries, key, sizeof *key, entry);
    return entry ? entry->stream : NULL;
}

static void retire_locked(struct stream *stream)
{
    struct stream_entry *entry;
    HASH_FIND(hh, entries, &stream->key, sizeof stream->key, entry);
    if (entry && entry->stream == stream) {
        HASH_DEL(entries, entry);
        free(entry);
    }
    stream->retired = true;
    retirements++;
}

/* An idle stream's struct holds nothing that matters, so when they run out, that of any thread's
 * own stream is taken: nothing tells us when one of those goes. Returns it with its lock held. */
static struct stream *take_stream(struct context *context)
{
    uint32_t count = context->stream_count;
    for (uint32_t i = 0; i < count; i++) {
        struct stream *stream = context->streams[i];
        if ((stream->retired || (count == CANARY_STREAMS && stream->key.thread)) &&
            !stream_has_open_fence(stream) && stream_try_lock(stream)) {
            retire_locked(stream);
            return stream;
        }
    }
    if (count == CANARY_STREAMS)
        return NULL;
    struct stream *stream = calloc_or_die(1, sizeof *stream);
    stream->context = context;
    stream->index = count;
    stream->number = stream_total++;
    stream->lock = (struct lock)LOCK_INITIALIZER(LOCK_STREAM);
    stream_try_lock(stream);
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
        if (driver.cuStreamGetCtx(key->cu_stream, &handle) != CUDA_SUCCESS)
            return NULL;
        /* Asking a capturing stream would spoil the capture. */
        flags = CU_STREAM_NON_BLOCKING;
        if (!state.captures) {
            driver.cuStreamGetId(key->cu_stream, &id);
            driver.cuStreamGetFlags(key->cu_stream, &flags);
        }
    }
    struct context *context = context_get(handle);
    if (!context)
        return NULL;

    state_lock();
    struct stream *stream = find(key);
    if (!stream && (stream = take_stream(context))) {
        stream->key = *key;
        stream->stream_id = id;
        stream->blocking = key->cu_stream != CU_STREAM_LEGACY && !(flags & CU_STREAM_NON_BLOCKING);
        stream->table_version = 0;
        stream->retired = false;
        stream->feeds_graphics = false;
        stream_unlock(stream);
        struct stream_entry *entry = calloc_or_die(1, sizeof *entry);
        *entry = (struct stream_entry){.key = *key, .stream = stream};
        HASH_ADD(hh, entries, key, sizeof *key, entry);
    }
    state_unlock();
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
        key.thread = thread_id();
    if (key.thread || key.cu_stream == CU_STREAM_LEGACY)
        driver.cuCtxGetCurrent(&key.context);

    uint64_t epoch = retirements;
    if (last_used.stream && last_used.retirements == epoch &&
        !memcmp(&last_used.key, &key, sizeof key))
        return last_used.stream;
    state_lock();
    struct stream *stream = find(&key);
    state_unlock();
    last_used.key = key;
    last_used.stream = stream ? stream : create(&key);
    last_used.retirements = epoch;
    return last_used.stream;
}

struct stream *stream_find(CUstream cu_stream)
{
    state_lock();
    struct stream *stream = find(&(struct stream_key){.cu_stream = cu_stream});
    state_unlock();
    return stream;
}

struct stream *stream_own(struct context *context)
{
    if (!context->own_stream && context_alive(context)) {
        bool entered = context_enter(context);
        CUstreamCaptureMode mode = driver_relax_capture_mode();
        CUstream cu_stream;
        /* If two threads get here together, both use the first one's, and the other stays idle. */
        struct stream *none = NULL;
        if (driver.cuStreamCreate(&cu_stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS)
            atomic_compare_exchange_strong(&context->own_stream, &none,
                                           stream_get(cu_stream, false));
        driver_restore_capture_mode(mode);
        context_leave(entered);
    }
    return context->own_stream;
}

void stream_retire(struct stream *stream)
{
    stream_lock(stream);
    state_lock();
    retire_locked(stream);
    state_unlock();
    stream_unlock(stream);
}

/* Markers go on rising if the structs are reused, so that old fences stay passed. */
void streams_end_context(struct context *context)
{
    context_forget(context);
    for (uint32_t i = 0; i < context->stream_count; i++) {
        struct stream *stream = context->streams[i];
        stream_lock(stream);
        state_lock();
        retire_locked(stream);
        stream_confirm(stream, fence_without_marker(stream).marker);
        state_unlock();
        stream_unlock(stream);
    }
}

/* The legacy stream answers with an error while a stream that it would join is capturing. */
static CUresult capture_status(const struct stream *stream, CUstreamCaptureStatus *status)
{
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!state.captures)
        return CUDA_SUCCESS;
    bool entered = context_enter(stream->context);
    CUresult result = driver.cuStreamIsCapturing(stream->key.cu_stream, status);
    context_leave(entered);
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
           (!stream->key.thread || stream->key.thread == thread_id()) &&
           !capture_status(stream, &status) && status == CU_STREAM_CAPTURE_STATUS_NONE;
}

bool stream_takes_work(const struct stream *stream)
{
    return stream && (!state.captures || stream_usable(stream));
}

static void submit(struct stream *stream, struct canary_launch *launch, bool by_kernel)
{
    struct context *context = stream->context;
    launch->mailbox = context->mailbox_address;
    launch->stream = stream->index;
    launch->counter = 0;

    submitting = true;
    bool entered = context_enter(context);
    CUresult result = CUDA_ERROR_NOT_SUPPORTED;
    if (!by_kernel) {
        CUdeviceptr marker = context->mailbox_address + offsetof(struct canary_mailbox, markers) +
                             stream->index * sizeof(uint64_t);
        result = driver.cuStreamWriteValue64_v2(stream->key.cu_stream, marker, launch->marker, 0);
    }
    if (result != CUDA_SUCCESS)
        result = driver.cuLaunchKernel(context->canary_kernel, launch->count ? launch->count : 1, 1,
                                       1, CANARY_THREADS, 1, 1, 0, stream->key.cu_stream,
                                       (void *[]){launch}, NULL);
    context_leave(entered);
    submitting = false;

    /* Canaries that may never have been written must not be checked. */
    if (result && !driver_error_is_fatal(result) && result != CUDA_ERROR_DEINITIALIZED) {
        context->no_canaries = true;
        journal_note("Canaries on device %d stopped being checked: their kernel failed with CUDA "
                     "error %d.",
                     context->device->ordinal, result);
    }
}

void stream_submit(struct stream *stream, struct canary_launch *launch)
{
    submit(stream, launch, launch->count > 0);
}

static void mark(struct stream *stream, bool by_kernel)
{
    struct canary_launch launch;
    launch.count = 0;
    state_lock();
    launch.marker = ++stream->issued;
    state_unlock();
    submit(stream, &launch, by_kernel);
}

void stream_mark(struct stream *stream)
{
    mark(stream, false);
}

void stream_mark_by_kernel(struct stream *stream)
{
    mark(stream, true);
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
    uint64_t before = stream->confirmed;
    while (before < marker && !atomic_compare_exchange_weak(&stream->confirmed, &before, marker))
        continue;
}

void stream_add_host_wait(struct stream *stream)
{
    stream_mark(stream);
    state_lock();
    if (!stream->host_wait) {
        stream->next_waiting = waiting_streams;
        waiting_streams = stream;
    }
    stream->host_wait = stream->issued;
    state_unlock();
}

bool streams_wait_for_host(void)
{
    while (waiting_streams &&
           fence_passed((struct fence){waiting_streams, waiting_streams->host_wait})) {
        waiting_streams->host_wait = 0;
        waiting_streams = waiting_streams->next_waiting;
    }
    return waiting_streams != NULL;
}

bool fence_passed(struct fence fence)
{
    return !fence.stream || fence.stream->confirmed >= fence.marker ||
           stream_marker(fence.stream) >= fence.marker || fence.stream->context->ended;
}

CUresult stream_ask_driver(const struct stream *stream)
{
    bool entered = context_enter(stream->context);
    CUstreamCaptureMode mode = driver_relax_capture_mode();
    CUresult result = driver.cuStreamQuery(stream->key.cu_stream);
    driver_restore_capture_mode(mode);
    context_leave(entered);
    return result;
}

CUresult stream_query(struct stream *stream)
{
    if (!stream_try_lock(stream))
        return CUDA_ERROR_NOT_READY;
    struct fence last = {stream, stream->issued};
    CUresult result = fence_passed(last) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    if (stream_usable(stream))
        result = stream_ask_driver(stream);
    stream_unlock(stream);
    return result;
}

/* Only the driver knows of a fault, and a dead stream writes no marker. */
CUresult fence_await(struct fence fence, uint64_t patience)
{
    uint64_t start = clock_now(), next_query = 200 * MICROSECONDS;
    while (!fence_passed(fence)) {
        uint64_t waited = clock_now() - start;
        if (waited < next_query) {
            if (waited > 20 * MILLISECONDS)
                clock_sleep(100 * MICROSECONDS);
            processor_pause();
            continue;
        }
        CUresult result = fence.stream->context->error;
        if (result == CUDA_SUCCESS)
            result = stream_query(fence.stream);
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
