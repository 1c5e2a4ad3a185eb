/* Checks the program's copies and memsets, and puts them in the log. */
#include "checks/copies.h"

#include "checks/stream_races.h"
#include "checks/unseen.h"
#include "heap/annotated.h"
#include "heap/canaries.h"
#include "model/busy.h"
#include "model/events.h"
#include "stacks/stacks.h"

#include <string.h>

bool copies_span_is_bad(const char *api, struct span span)
{
    return !annotated_allows_copy(span.address, span.length) && misuse_span_is_bad(api, span);
}

void copies_prepare(struct span source, struct span target, struct queueing how)
{
    struct stream *stream = source.on_device && !target.on_device && target.length
                                ? stream_get(how.cu_stream, how.per_thread)
                                : NULL;
    if (!stream)
        return;
    state_lock();
    bool due = canaries_due(stream);
    state_unlock();
    if (due)
        canaries_flush_unlocked(stream);
}

/* A call that takes no stream waits if it copies to or from the host, and so does any copy to
 * memory that is not pinned. The last of an upload from such memory can still be on its way, but
 * nearly every program counts on it not being. */
static bool host_has_waited(struct span source, const struct allocation *from, struct span target,
                            const struct allocation *to, struct queueing how)
{
    return span_is_on_host(target, to) ? how.blocking || !to
                                       : how.blocking && span_is_on_host(source, from);
}

void copies_note(const char *api, struct span source, struct span target, struct queueing how)
{
    struct stream *stream = stream_get(how.cu_stream, how.per_thread);
    if (!stream_takes_work(stream))
        return;
    struct allocation *buffers[2];
    struct operation operation = {
        .kind = strstr(api, "Memset") ? OPERATION_MEMSET : OPERATION_COPY,
        .api = api,
        .stack = stacks_capture(STACK_HEAP),
        .buffers = buffers,
        .sides = {{source.address, source.length}, {target.address, target.length}},
    };
    state_lock();
    struct allocation *from = source.length ? heap_find_innermost(source.address) : NULL;
    struct allocation *to = target.length ? heap_find_innermost(target.address) : NULL;
    if (from)
        buffers[operation.buffer_count++] = from;
    if (to && to != from)
        buffers[operation.buffer_count++] = to;
    log_add(&operation, stream);
    unseen_note_copy(&operation, stream);
    bool waited = host_has_waited(source, from, target, to, how);
    if (state.pools_split)
        busy_add_work(stream);
    state_unlock();

    stream_races_copy(&operation, source, target);
    if (waited)
        events_host_saw_stream(stream);

    if (stream_marks_own_work(stream)) {
        stream_lock(stream);
        stream_mark(stream);
        stream_unlock(stream);
    }
}
