/* Memory that the host or another process can poll. */
#include "evidence/visible.h"

#include "heap/heap.h"
#include "model/registered.h"

#include <string.h>

static bool is_visible(const struct allocation *buffer)
{
    enum allocation_kind kind = buffer->facts.kind;
    return kind == ALLOCATION_PINNED || kind == ALLOCATION_MANAGED || kind == ALLOCATION_IMPORTED ||
           buffer->exported;
}

bool visible_target(struct span target)
{
    const struct allocation *buffer = target.length ? heap_find(target.address) : NULL;
    return buffer ? is_visible(buffer) : target.length && registered_find(target.address);
}

bool visible_arguments(const struct operation *launch)
{
    bool given = false;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        given |= is_visible(launch->buffers[i]);
    for (uint32_t at = 0; registered_any() && !given && at + 8 <= launch->argument_bytes; at += 8) {
        uint64_t word;
        memcpy(&word, launch->arguments + at, sizeof word);
        given = registered_find(word);
    }
    return given;
}
