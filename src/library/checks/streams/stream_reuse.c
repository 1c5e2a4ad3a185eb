/* The part of --checks=streams that is about freed memory. */
#include "checks/streams/stream_reuse.h"

#include <stdlib.h>

enum { REMEMBERED = 256 };

/* A buffer that was freed with no order after another stream's use of it. */
static LARGE_TABLE struct early_free {
    struct allocation *buffer; /* held; NULL while the entry is free */
    const struct stream *stream;
    uint64_t placeholder;
    uint64_t successor; /* the id of the buffer that would have had its memory, or 0 */
    struct past_operation use;
    bool use_writes;
} early_frees[REMEMBERED];

static size_t in_use, next_entry;

static void forget(struct early_free *entry)
{
    if (!entry->buffer)
        return;
    allocation_drop(entry->buffer);
    entry->buffer = NULL;
    in_use--;
}

void stream_reuse_freed(struct allocation *buffer, const struct stream *stream,
                        uint64_t placeholder)
{
    struct history *history = buffer->history;
    for (uint32_t i = history && stream ? history->count : 0; i-- > 0;) {
        const struct past_use *use = &history->uses[i];
        if (order_precedes(use->operation.point, stream))
            continue;
        struct early_free *entry = &early_frees[next_entry++ % REMEMBERED];
        forget(entry);
        *entry = (struct early_free){buffer, stream, placeholder, 0, use->operation, use->writes};
        allocation_hold(buffer);
        in_use++;
        break;
    }
    free(history);
    buffer->history = NULL;
}

static bool would_share_memory(const struct early_free *entry, const struct allocation *buffer)
{
    uint64_t placeholder = buffer->tensor.placeholder, size = entry->buffer->facts.size;
    if (!placeholder || !entry->placeholder)
        return placeholder == entry->placeholder && size == buffer->facts.size;
    return placeholder < entry->placeholder + size &&
           entry->placeholder < placeholder + buffer->facts.size;
}

void stream_reuse_allocated(const struct allocation *buffer, const struct stream *stream)
{
    for (struct early_free *entry = early_frees; in_use && entry < early_frees + REMEMBERED;
         entry++) {
        if (!entry->buffer || entry->stream != stream)
            continue;
        if (order_precedes(entry->use.point, stream))
            forget(entry);
        else if (would_share_memory(entry, buffer))
            entry->successor = buffer->facts.id;
    }
}

bool stream_reuse_may_race(const struct allocation *buffer)
{
    bool may = false;
    for (size_t i = 0; in_use && i < REMEMBERED; i++)
        may |= early_frees[i].buffer && early_frees[i].successor == buffer->facts.id;
    return may;
}

void stream_reuse_look_for_race(const struct allocation *buffer, struct race *race)
{
    for (struct early_free *entry = early_frees; in_use && entry < early_frees + REMEMBERED;
         entry++) {
        if (!entry->buffer || entry->successor != buffer->facts.id)
            continue;
        if (!order_precedes(entry->use.point, race->later.point.stream) &&
            entry->use.point.serial > race->earlier.point.serial)
            *race = (struct race){.earlier = entry->use,
                                  .later = race->later,
                                  .earlier_writes = entry->use_writes,
                                  .later_writes = true,
                                  .flags = INCIDENT_BY_REUSE,
                                  .buffer = entry->buffer};
        forget(entry);
    }
}
