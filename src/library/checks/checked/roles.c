/* What a kernel does with each of its buffers, as far as its machine code tells. */
#include "checks/checked/roles.h"

#include "checks/checked/support.h"
#include "record/journal.h"

bool roles_can_study(const struct device *device)
{
    return settings.thorough
               ? settings.rewrite != REWRITE_OFF && family_find(device->major, device->minor)
               : checked_in_use(device);
}

static uint64_t buffers_of(uint64_t pointers, const struct rewritten *facts,
                           const struct operation *launch)
{
    uint64_t buffers = 0;
    for (; pointers; pointers &= pointers - 1) {
        const struct rewrite_pointer *pointer = &facts->pointers[__builtin_ctzll(pointers)];
        uint64_t value = pointer->variable ?: operation_word(launch, pointer->offset);
        for (uint32_t i = 0; i < launch->buffer_count; i++)
            buffers |= allocation_contains(launch->buffers[i], value) ? roles_bit(i) : 0;
    }
    return buffers;
}

struct roles roles_of(const struct operation *launch, struct context *context, bool may_make)
{
    const struct copy *copy =
        roles_can_study(context->device) ? copy_for_operation(launch, context, may_make) : NULL;
    const struct rewritten *facts = copy && copy->function ? &copy->facts : NULL;
    if (!facts || facts->gap || !facts->uses_only_pointers || facts->has_descriptors ||
        facts->pointers_written >> REWRITE_POINTERS)
        return (struct roles){UINT64_MAX, UINT64_MAX, .is_closed = copy && !copy->is_checkable};
    uint64_t read = facts->pointers_used & (~facts->pointers_written | facts->pointers_updated);
    return (struct roles){buffers_of(read, facts, launch),
                          buffers_of(facts->pointers_written, facts, launch), .is_known = true};
}
