/* Takes a declared buffer's red zone away from the canary launches that are still queued. */
#include "heap/red_zone.h"

#include "heap/private/block.h"

#include <string.h>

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
