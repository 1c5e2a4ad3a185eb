/* Takes a declared buffer's red zone away from the canary launches that are still queued. */
#include "heap/red_zone.h"

#include "base/fatal.h"
#include "heap/private/block.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* Red zones that have been left with checks still queued, oldest first. */
static struct loose_end {
    uint64_t address;
    bool is_pooled;
    struct red_zone_users users;
    struct loose_end *prev, *next;
} * loose_ends;

static volatile struct canary_revocation *revocation(uint32_t pattern,
                                                     const struct context *context)
{
    return &context->mailbox->revoked[pattern % CANARY_REVOKED];
}

struct red_zone_users red_zone_users(const struct allocation *allocation)
{
    const struct block *block = allocation->block;
    struct red_zone_users users = {.pattern = block->pattern,
                                   .launches = block->checks,
                                   .arming = block->arming.fences[0],
                                   .armed_after = block->armed_after};
    memcpy(users.after, block->checks_after, sizeof users.after);
    return users;
}

void red_zone_doubt(struct allocation *allocation, const struct stream *stream)
{
    struct block *block = allocation->block;
    for (size_t i = 0; i < FENCE_SET_SIZE; i++) {
        if (!fence_runs_before(block->checks.fences[i], block->checks_after[i], stream))
            block->clean = allocation->facts.born;
    }
}

void red_zone_revoke(const struct red_zone_users *users, const struct stream *stream)
{
    uint32_t pattern = users->pattern;
    /* The spared checks count on it, whatever the clocks say. */
    bool arming = fence_runs_before(users->arming, users->armed_after, stream);
    for (size_t i = 0; stream && i < FENCE_SET_SIZE; i++)
        arming |= users->launches.fences[i].stream == stream;
    for (size_t i = 0; i < FENCE_SET_SIZE; i++) {
        const struct fence *late = &users->launches.fences[i];
        if (fence_runs_before(*late, users->after[i], stream))
            continue;
        volatile struct canary_revocation *entry = revocation(pattern, late->stream->context);
        bool spare = stream && stream->context == late->stream->context &&
                     (entry->pattern != pattern + 1 || entry->spared == stream->index);
        __atomic_store_n(&entry->arming, arming, __ATOMIC_RELAXED);
        __atomic_store_n(&entry->spared, spare ? stream->index : UINT32_MAX, __ATOMIC_RELAXED);
        __atomic_store_n(&entry->pattern, pattern + 1, __ATOMIC_RELEASE);
    }
}

void red_zone_reinstate(uint32_t pattern, const struct context *context)
{
    volatile struct canary_revocation *entry = revocation(pattern, context);
    if (entry->pattern == pattern + 1)
        __atomic_store_n(&entry->pattern, 0, __ATOMIC_RELAXED);
}

static bool drop_if_over(struct loose_end *end)
{
    if (!fence_set_precedes(&end->users.launches, NULL))
        return false;
    DL_DELETE(loose_ends, end); /* NOLINT(clang-analyzer-core.NullDereference): it is on the list */
    free(end);
    return true;
}

void red_zone_leave(const struct allocation *buffer)
{
    while (loose_ends && drop_if_over(loose_ends))
        continue;
    if (!buffer->block->layout.back || fence_set_precedes(&buffer->block->checks, NULL))
        return;
    struct loose_end *end = calloc_or_die(1, sizeof *end);
    *end = (struct loose_end){buffer->facts.address, buffer->facts.is_pooled,
                              .users = red_zone_users(buffer)};
    DL_APPEND(loose_ends, end);
}

void red_zone_clear_for_graph(const struct stream *stream,
                              struct allocation *(*segment_at)(uint64_t address))
{
    struct loose_end *end, *next;
    DL_FOREACH_SAFE (loose_ends, end, next) {
        const struct allocation *segment =
            drop_if_over(end) || !end->is_pooled ? NULL : segment_at(end->address);
        if (segment && segment->pooled.serves_graphs)
            red_zone_revoke(&end->users, stream);
    }
}

bool red_zone_may_be_read(uint64_t address, uint64_t size)
{
    const struct loose_end *end;
    DL_FOREACH (loose_ends, end) {
        if (end->address - address < size && !fence_set_precedes(&end->users.launches, NULL))
            return true;
    }
    return false;
}
