/* Checks the program's copies and memsets, and puts them in the log. */
#include "checks/copies.h"

#include "checks/unseen.h"
#include "heap/annotated.h"
#include "model/busy.h"
#include "stacks/stacks.h"

#include <string.h>

bool copies_span_is_bad(const char *api, struct span span)
{
    return !annotated_allows_copy(span.address, span.length) && misuse_span_is_bad(api, span);
}

/* A call that takes no stream returns before the copy is done, unless it is to the host. */
static bool host_has_waited(struct span target, const struct allocation *buffer,
                            struct queueing how)
{
    return how.blocking && target.length && !target.on_device &&
           (!buffer || buffer->facts.kind == ALLOCATION_PINNED);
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
    if (host_has_waited(target, to, how))
        order_host_waits_for_stream(stream);
    if (state.pools_split)
        busy_add_work(stream);
    state_unlock();

    if (stream_marks_own_work(stream)) {
        stream_lock(stream);
        stream_mark(stream);
        stream_unlock(stream);
    }
}
