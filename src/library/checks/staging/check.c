/* Pinned memory belongs to an asynchronous copy until the program has waited for it.
 *
 * A source is sampled at the call and compared at that wait, so timing plays no part. It is not
 * followed while queued work may write it. And it is compared early, before any work that could
 * tell the host of the copy's end in a way that the clocks do not see. */
#include "checks/check.h"

#include "base/platform.h"
#include "checks/checked/copy.h"
#include "checks/staging/sources.h"
#include "checks/staging/watch.h"
#include "evidence/await.h"
#include "evidence/visible.h"
#include "stacks/python_frames.h"

enum { WRITE_LIMIT = 4, FLAG_BYTES = 8 };

#define ANYWHERE ((struct span){.length = UINT64_MAX})

/* The host memory that a stream's unfinished work may write. The last piece grows to take in
 * whatever finds no room. */
struct host_writes {
    uint64_t marker, serial; /* the work is over once either has been reached */
    unsigned count;
    struct {
        uint64_t begin, end;
    } pieces[WRITE_LIMIT];
};
PART_OF(struct stream, struct host_writes, writes_of)

static bool is_writing(struct stream *stream)
{
    struct host_writes *writes = writes_of(stream);
    if (writes->count && (fence_passed((struct fence){stream, writes->marker}) ||
                          order_seen_by_host(stream) >= writes->serial))
        writes->count = 0;
    return writes->count;
}

/* Once the work has been queued. */
static void add_write(struct stream *stream, struct span span, uint64_t serial)
{
    struct host_writes *writes = writes_of(stream);
    unsigned count = is_writing(stream) ? writes->count : 0, i = 0;
    while (i < least(count, WRITE_LIMIT - 1) && writes->pieces[i].begin != span.address)
        i++;
    uint64_t end = span.address + span.length;
    writes->pieces[i].begin =
        i < count ? least(writes->pieces[i].begin, span.address) : span.address;
    writes->pieces[i].end = i < count ? most(writes->pieces[i].end, end) : end;
    writes->count = most(count, i + 1);
    writes->marker = stream->issued + 1;
    writes->serial = serial;
}

static bool may_be_written(struct span span)
{
    bool written = streams_wait_for_host();
    for (const struct context *context = contexts; context; context = context->next) {
        for (uint32_t i = 0; i < context->stream_count; i++) {
            const struct host_writes *writes = writes_of(context->streams[i]);
            for (unsigned k = 0; is_writing(context->streams[i]) && k < writes->count; k++)
                written |= span_overlaps(span, writes->pieces[k].begin,
                                         writes->pieces[k].end - writes->pieces[k].begin);
        }
    }
    return written;
}

static bool is_upload(const struct replay_node *node)
{
    struct span source = node->spans[0];
    return node->type == CU_GRAPH_NODE_TYPE_MEMCPY &&
           span_is_on_host(source, heap_find(source.address));
}

/* A memset's node has its target first. */
static void study_graph(struct replay *replay)
{
    replay->meets_host = replay->has_events || replay->lost;
    replay->uploads = false;
    for (const struct replay_node *node = replay->nodes; node < replay->nodes + replay->node_count;
         node++) {
        replay->uploads |= is_upload(node);
        replay->meets_host |=
            node->launch.kernel
                ? (node->checkable && !node->checked) || visible_arguments(&node->launch)
                : node->type == CU_GRAPH_NODE_TYPE_CONDITIONAL ||
                      visible_target(node->spans[node->type == CU_GRAPH_NODE_TYPE_MEMCPY]);
    }
}

static void judge_all(void)
{
    watch_end_within(ANYWHERE);
    sources_judge_all();
}

/* Of the launch that this thread is making: it may write host memory, or tell the host something.
 */
static THREAD_LOCAL bool meets_host;

static void before_launch(struct work *work)
{
    struct replay *replay = work->replay;
    const struct copy *copy = work->checked.copy;
    if (replay && (work->changed || replay->lost))
        study_graph(replay);
    meets_host = replay ? replay->meets_host || replay->may_block
                        : work->kernel->may_block || (copy && copy->facts.follows_memory) ||
                              visible_arguments(work->operation);
    if (meets_host)
        judge_all();
}

static void note_launch(struct work *work)
{
    if (meets_host)
        add_write(work->stream, ANYWHERE, work->operation->serial);
}

static void follow_uploads(struct work *work)
{
    const struct replay *replay = work->replay;
    for (uint32_t i = 0; replay->uploads && work->made && !meets_host && i < replay->node_count;
         i++) {
        if (is_upload(&replay->nodes[i]) && !may_be_written(replay->nodes[i].spans[0]))
            sources_add(replay->nodes[i].spans[0], work->operation);
    }
}

static void before_transfer(struct work *work)
{
    /* The driver makes some copies with the processor. */
    watch_end_within(work->sides[0]);
    watch_end_within(work->sides[1]);
    if (visible_target(work->sides[1]))
        sources_judge_all();
}

/* Native code may poll a small target, as a flag. Then it learns of all that came before. */
static void follow_target(const struct work *work)
{
    struct span target = work->sides[1];
    bool blocked = streams_wait_for_host() ||
                   (target.length <= FLAG_BYTES && !python_frames_version()) ||
                   sources_are_librarys(work->operation->stack);
    if (blocked || await_launch(stream_mark(work->stream), &blocked) || blocked ||
        may_be_written(target) || !watch_target(target, work->operation))
        watch_end_within(ANYWHERE);
}

static void note_transfer(struct work *work)
{
    if (visible_target(work->sides[1])) {
        add_write(work->stream, work->sides[1], work->operation->serial);
        if (work->writes_later && settings.checks & CHECK_STREAMS)
            follow_target(work);
        else
            watch_end_within(ANYWHERE);
    } else if (work->reads_later && !may_be_written(work->sides[0])) {
        sources_add(work->sides[0], work->operation);
    }
}

static void before_signal(struct work *work)
{
    if (work->tells_host)
        judge_all();
}

/* It need not be an operation of the log, so only a later one shows that it is over. */
static void note_hidden_order(struct work *work)
{
    watch_end_within(ANYWHERE);
    sources_forget(NULL);
    if (work->stream)
        add_write(work->stream, ANYWHERE, log_newest_serial() + 1);
}

static void judge_awaited(__attribute__((unused)) struct work *work)
{
    watch_end_awaited();
    sources_judge_awaited();
}

static void forget_context(struct work *work)
{
    watch_end_within(ANYWHERE);
    sources_forget(work->context);
}

const struct check staging_check = {
    .steps = {{ON(LAUNCH) | ON(GRAPH), DESCRIBED, before_launch},
              {ON(LAUNCH) | ON(GRAPH), QUEUED, note_launch},
              {ON(GRAPH), DONE, follow_uploads},
              {ON(TRANSFER), BEFORE, before_transfer},
              {ON(TRANSFER), LOGGED, note_transfer},
              {ON(SIGNAL), BEFORE, before_signal},
              {ON(HIDDEN_ORDER), BEFORE, note_hidden_order},
              {ON(WAIT), DONE, judge_awaited},
              {ON(END), DONE, forget_context}},
};
