/* Memory that the host or another process can poll. */
#include "evidence/visible.h"

#include "heap/heap.h"
#include "model/registered.h"

bool visible_buffer(const struct allocation *buffer)
{
    enum allocation_kind kind = buffer->facts.kind;
    return kind == ALLOCATION_PINNED || kind == ALLOCATION_MANAGED || kind == ALLOCATION_IMPORTED ||
           buffer->exported;
}

bool visible_target(struct span target)
{
    const struct allocation *buffer = target.length ? heap_find(target.address) : NULL;
    return buffer ? visible_buffer(buffer) : target.length && registered_find(target.address);
}

bool visible_arguments(const struct operation *launch)
{
    bool given = false;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        given |= visible_buffer(launch->buffers[i]);
    for (uint32_t at = 0; registered_any() && !given && at + 8 <= launch->argument_bytes; at += 8)
        given = registered_find(operation_word(launch, at));
    return given;
}
