/* Checks the program's copies and memsets, and puts them in the log. */
#include "pipeline/copies.h"

#include "base/platform.h"
#include "base/state.h"
#include "checks/table.h"
#include "evidence/fault.h"
#include "evidence/misuse.h"
#include "graphs/capture.h"
#include "model/busy.h"
#include "pipeline/landing.h"
#include "pipeline/peers.h"
#include "pipeline/sync.h"
#include "stacks/stacks.h"

#include <string.h>

/* A call that takes no stream and copies between two devices comes after all of their work, and
 * before all that follows. Sets the devices. */
static bool joins_devices(struct span source, struct span target, struct queueing how,
                          const struct device *devices[2])
{
    const struct span sides[] = {source, target};
    for (size_t i = 0; i < LENGTH(sides); i++) {
        const struct allocation *buffer =
            how.blocking && sides[i].length ? heap_find(sides[i].address) : NULL;
        if (!buffer || span_is_on_host(sides[i], buffer))
            return false;
        devices[i] = buffer->device;
    }
    return devices[0] != devices[1];
}

static bool is_joined(const struct context *context, const struct stream *stream,
                      const struct device *const devices[2])
{
    return !context->ended && (context == stream->context || context->device == devices[0] ||
                               context->device == devices[1]);
}

static void order_with_devices(struct stream *stream, const struct device *const devices[2])
{
    for (const struct context *context = contexts; context; context = context->next) {
        if (is_joined(context, stream, devices))
            order_stream_waits_for_context(stream, context);
    }
    for (struct context *context = contexts; context; context = context->next) {
        if (is_joined(context, stream, devices))
            order_context_waits(context, stream);
    }
}

static CUresult prepare(const char *api, struct span source, struct span target,
                        struct queueing how)
{
    struct stream *stream = stream_get(how.cu_stream, how.per_thread);
    const struct device *devices[2];
    bool joins = stream && joins_devices(source, target, how, devices);
    struct work work = {.kind = WORK_TRANSFER,
                        .api = api,
                        .stream = stream,
                        .sides = (struct span[]){source, target},
                        .tells_host =
                            span_is_on_host(target, heap_find(target.address)) ||
                            (how.blocking && span_is_on_host(source, heap_find(source.address)))};
    if (checks_run(BEFORE, &work))
        return work.refusal;
    for (struct context *context = contexts; joins && context; context = context->next) {
        if (is_joined(context, stream, devices))
            checks_run(BEFORE, &(struct work){.kind = WORK_SIGNAL, .context = context});
    }
    return CUDA_SUCCESS;
}

/* Of the memory that gpuguard has not handed out, the driver knows what the program has registered,
 * and its `__device__` variables. */
static bool is_pageable(uint64_t address)
{
    CUmemorytype type;
    return DRIVER(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address)) !=
           CUDA_SUCCESS;
}

static void note(const char *api, struct transfer transfer, struct queueing how)
{
    struct span source = transfer.source, target = transfer.target;
    struct stream *stream = stream_get(how.cu_stream, how.per_thread);
    if (!stream_takes_work(stream)) {
        if (stream && target.length)
            capture_note_transfer(stream, source);
        return;
    }
    struct allocation *buffers[2];
    struct operation operation = {
        .kind = strstr(api, "Memset") ? OPERATION_MEMSET : OPERATION_COPY,
        .api = api,
        .stack = stacks_capture(STACK_HEAP),
        .buffers = buffers,
        .sides = {{source.address, source.length}, {target.address, target.length}},
    };
    struct allocation *from = source.length ? heap_find_innermost(source.address) : NULL;
    struct allocation *to = target.length ? heap_find_innermost(target.address) : NULL;
    if (from)
        buffers[operation.buffer_count++] = from;
    if (to && to != from)
        buffers[operation.buffer_count++] = to;
    log_add(&operation, stream);
    const struct device *devices[2];
    if (joins_devices(source, target, how, devices))
        order_with_devices(stream, devices);
    bool to_host = span_is_on_host(target, to), from_host = span_is_on_host(source, from);
    if (state.pools_split)
        busy_add_work(stream);

    checks_run(LOGGED, &(struct work){.kind = WORK_TRANSFER,
                                      .api = api,
                                      .stream = stream,
                                      .operation = &operation,
                                      .sides = (struct span[]){source, target},
                                      .reads_later = transfer.general && !how.blocking &&
                                                     from_host && !to_host,
                                      .writes_later = !how.blocking && !from_host});
    landing_await(source, target, how);
    /* A call that takes no stream waits if it copies to or from the host, and so does any copy to
     * memory that is not pinned. */
    if (how.blocking ? to_host || from_host : to_host && !to && is_pageable(target.address)) {
        order_host_waits_for_stream(stream);
        sync_before_telling();
    }

    if (stream_marks_own_work(stream))
        stream_mark(stream);
}

bool copies_end(const char *api, struct transfer transfer, struct queueing how, CUresult result)
{
    if (result == CUDA_SUCCESS)
        note(api, transfer, how);
    return result != CUDA_ERROR_INVALID_VALUE || !(misuse_span_was_unknown(api, transfer.source) ||
                                                   misuse_span_was_unknown(api, transfer.target));
}

bool copies_begin(const char *api, struct transfer transfer, struct queueing how, CUresult *result)
{
    if ((*result = prepare(api, transfer.source, transfer.target, how)))
        return true;
    if (transfer.is_peer_call || !peers_exist())
        return false;
    if (transfer.general && peers_copy(transfer.general, how, result)) {
        copies_end(api, transfer, how, *result);
        *result = fault_filter(*result);
        return true;
    }
    const struct stream *stream =
        transfer.general ? NULL : stream_get(how.cu_stream, how.per_thread);
    if (stream) {
        peers_lend(stream->context->handle, transfer.source.address);
        peers_lend(stream->context->handle, transfer.target.address);
    }
    return false;
}
