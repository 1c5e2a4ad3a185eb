/* Red zones that are ours no longer, and whose checks are still queued. */
#include "heap/private/loose_ends.h"

#include "base/fatal.h"
#include "heap/private/block.h"

#include <stdlib.h>
#include <utlist.h>

static struct loose_end *loose_ends; /* oldest first */

static bool drop_if_over(struct loose_end *end)
{
    if (!fence_set_precedes(&end->users.launches, NULL))
        return false;
    DL_DELETE(loose_ends, end); /* NOLINT(clang-analyzer-core.NullDereference): it is on the list */
    free(end);
    return true;
}

void loose_ends_add(const struct allocation *buffer)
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

const struct loose_end *loose_ends_pending(void)
{
    struct loose_end *end, *next;
    DL_FOREACH_SAFE (loose_ends, end, next)
        drop_if_over(end);
    return loose_ends;
}

bool loose_ends_lie_in(uint64_t address, uint64_t size)
{
    const struct loose_end *end;
    DL_FOREACH (loose_ends, end) {
        if (end->address - address < size && !fence_set_precedes(&end->users.launches, NULL))
            return true;
    }
    return false;
}
