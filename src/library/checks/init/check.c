/* The host's part of --checks=init. New memory gets a pattern, and a load that sees it has found
 * memory that nothing has written. */
#include "checks/check.h"

#include "access.h"
#include "base/platform.h"
#include "checks/checked/roles.h"
#include "checks/init/trials.h"
#include "checks/values/types.h"
#include "evidence/unwritten.h"
#include "heap/heap.h"
#include "model/selection.h"
#include "record/journal.h"

enum { WORD = sizeof(uint32_t) };

#define FILL_PATIENCE (60 * SECONDS)

/* A fill that waited behind such work might never return. */
static bool may_wait(void)
{
    bool host_wait = streams_wait_for_host();
    if (host_wait)
        journal_note("--checks=init left out some buffers, because queued work may have "
                     "been waiting for the host.");
    return !host_wait;
}

/* Fills that are queued in the program's streams. */
static struct fence_set fills;

/* Returns false if it has to be done another way. Its marker follows at once, since the stream's
 * next work may wait for the host. */
static bool fill_in_order(CUdeviceptr address, uint64_t words, struct stream *stream)
{
    struct fence filled = stream_fill(stream, address, ACCESS_UNWRITTEN_WORD, words);
    /* Another thread may have just put such work ahead of it. */
    if (filled.stream && !streams_wait_for_host() && !fence_set_add(&fills, filled))
        fence_await(filled, FILL_PATIENCE);
    return filled.stream;
}

static void fill_and_wait(CUdeviceptr address, uint64_t words, struct context *context)
{
    const struct stream *own = stream_own(context);
    if (!own)
        return;
    RELAX_CAPTURE_MODE;
    DRIVER(cuMemsetD32Async(address, ACCESS_UNWRITTEN_WORD, words, own->key.cu_stream));
    DRIVER(cuStreamSynchronize(own->key.cu_stream));
}

/* In the buffer's stream if it has one, and otherwise at once. */
static void fill(struct work *work)
{
    const struct heap_request *request = work->request;
    uint64_t address = work->buffer->facts.address, words = request->size / WORD;
    if (request->owner || !words || address % WORD || request->device != request->context->device ||
        !may_wait())
        return;
    ENTER_CONTEXT(request->context);
    if (!request->stream || !fill_in_order(address, words, request->stream))
        fill_and_wait(address, words, request->context);
}

static void refill(struct work *work)
{
    struct span span = work->sides[1];
    uint64_t first = round_up(span.address, WORD), end = (span.address + span.length) / WORD * WORD;
    if (first >= end || heap_find(first)->facts.device != work->stream->context->device->ordinal ||
        !may_wait())
        return;
    ENTER_CONTEXT(work->stream->context);
    fill_in_order(first, (end - first) / WORD, work->stream);
}

/* A framework's array can be first used in a stream other than its own, and its fill must not come
 * after that. */
static void await_fills(struct work *work)
{
    struct fence_set due = fills;
    for (size_t i = 0; i < FENCE_SET_SIZE; i++) {
        if (!fence_precedes(due.fences[i], work->stream))
            fence_await(due.fences[i], FILL_PATIENCE);
    }
}

/* A kernel's first launch decides whether it is a library's. */
static void classify(struct work *work)
{
    selection_classify(work->kernel);
    if (work->kind == WORK_LAUNCH)
        await_fills(work);
}

static void watch_library(struct work *work)
{
    const struct operation *launch = work->operation;
    if (!work->checked.copy || work->kernel->origin != KERNEL_OF_LIBRARY)
        return;
    uint64_t reads = roles_of(launch, work->checked.copy).reads;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        struct allocation *buffer = launch->buffers[i];
        if (!buffer->first_library_launch && types_of(buffer) == SCAN_OPAQUE &&
            reads & roles_bit(i) && unwritten_counts_in_library(buffer, work->stack))
            work->watch.flags |= COPY_WATCH_LOADS;
    }
}

static void note_launch(struct work *work)
{
    const struct operation *launch = work->operation;
    if (launch->kernel->origin != KERNEL_OF_LIBRARY)
        return;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (!launch->buffers[i]->first_library_launch)
            launch->buffers[i]->first_library_launch = launch->id;
    }
}

static bool is_on(void)
{
    return settings.checks & CHECK_INIT;
}

const struct check init_check = {
    .is_on = is_on,
    .steps = {{ON(ALLOCATION), DONE, fill},
              {ON(RENEWAL), DONE, refill},
              {ON(LAUNCH) | ON(NODE), BEFORE, classify},
              {ON(GRAPH) | ON(TRANSFER) | ON(SHOWING) | ON(EXPOSURE), BEFORE, await_fills},
              {ON(LAUNCH), DESCRIBED, watch_library},
              {ON(LAUNCH) | ON(GRAPH), DESCRIBED, trials_open},
              {ON(LAUNCH), LOGGED, note_launch},
              {ON(LAUNCH) | ON(GRAPH), DONE, trials_close}},
};
