/* What a kernel does with each of its buffers, as far as its machine code tells. */
#include "checks/checked/roles.h"

#include "checks/checked/support.h"
#include "heap/zones.h"
#include "record/journal.h"

bool roles_can_study(const struct device *device)
{
    return settings.thorough
               ? settings.rewrite != REWRITE_OFF && family_find(device->major, device->minor)
               : checked_in_use(device);
}

/* Sets `*elsewhere` if one of the pointers is to none of them. */
static uint64_t buffers_of(uint64_t pointers, const struct rewritten *facts,
                           const struct operation *launch, bool *elsewhere)
{
    uint64_t buffers = 0;
    for (; pointers; pointers &= pointers - 1) {
        uint64_t value = pointer_value(&facts->pointers[__builtin_ctzll(pointers)], launch);
        const struct allocation *owner = zones_owner(launch->buffers, launch->buffer_count, value);
        for (uint32_t i = 0; i < launch->buffer_count; i++)
            buffers |= launch->buffers[i] == owner ? roles_bit(i) : 0;
        *elsewhere |= value && !owner;
    }
    return buffers;
}

const struct copy *roles_copy(const struct operation *launch, struct context *context,
                              bool may_make)
{
    return roles_can_study(context->device) ? copy_for_operation(launch, context, may_make) : NULL;
}

struct roles roles_of(const struct operation *launch, const struct copy *copy)
{
    const struct rewritten *facts = copy && copy->function ? &copy->facts : NULL;
    struct roles roles = {UINT64_MAX, UINT64_MAX, .is_closed = copy && !copy->is_checkable};
    roles.writes_elsewhere = !facts || facts->gap || facts->has_descriptors ||
                             facts->pointers_written >> REWRITE_POINTERS;
    if (roles.writes_elsewhere)
        return roles;
    uint64_t read = facts->pointers_used & (~facts->pointers_written | facts->pointers_updated);
    roles.writes = buffers_of(facts->pointers_written, facts, launch, &roles.writes_elsewhere);
    roles.is_known = facts->uses_only_pointers;
    if (roles.is_known)
        roles.reads = buffers_of(read, facts, launch, &(bool){false});
    return roles;
}
