/* What live buffers cost, and whether guard pages for one more are within --max-overhead. */
#include "heap/private/accounts.h"

#include "heap/pool.h"
#include "heap/private/cache.h"
#include "record/journal.h"

#define LEAST_AUTOMATIC_BUDGET (2 * GIB)
enum { AUTOMATIC_SHARE = 25, SHARE_OF_LIMIT = 8 };

/* What the buffer's pages take beyond a packed cell and its share of a chunk. */
static uint64_t cost_of_guards(const struct layout *guarded)
{
    uint64_t cell = layout_packed(guarded->size, settings.align).bytes;
    uint64_t bytes = guarded->bytes - guarded->surplus;
    return bytes <= cell + cell / 50 ? 0 : bytes - cell;
}

/* The changes wrap around to subtract. */
static void account(struct allocation *allocation, uint64_t sign)
{
    const struct layout *layout = &allocation->block->layout;
    struct heap_usage *usage = cache_usage(allocation->device);
    usage->live += sign * layout->bytes;
    usage->needed += sign * (layout->bytes - layout->surplus);
    usage->used += sign * layout->size;
    usage->peak = most(usage->peak, usage->needed);
    if (allocation->block->kind == BLOCK_GUARDED)
        usage->overhead += sign * cost_of_guards(layout);
    quota_account(allocation->device, allocation->quota, sign * layout->size, sign * layout->bytes);
    if (allocation->pool)
        pool_account(allocation->pool, sign * layout->size, sign * layout->bytes);
}

void accounts_add(struct allocation *allocation)
{
    account(allocation, 1);
}

void accounts_remove(struct allocation *allocation)
{
    account(allocation, UINT64_MAX);
}

/* A model's many small tensors come first, and would leave nothing for its activations. So of an
 * automatic budget they get three quarters, but never less than the least, unless the program has
 * set its framework a low limit. */
static uint64_t budget_for(const struct device *device, enum quota quota, uint64_t size)
{
    if (settings.max_overhead != OPTION_AUTOMATIC)
        return settings.max_overhead;
    uint64_t small = most(device->memory_bytes / AUTOMATIC_SHARE / 4 * 3, LEAST_AUTOMATIC_BUDGET);
    uint64_t large = small + device->memory_bytes / AUTOMATIC_SHARE / 4;
    return least(size <= SMALL_BUFFER ? small : large, quota_limit(device, quota) / SHARE_OF_LIMIT);
}

bool accounts_can_guard(const struct device *device, enum quota quota, const struct layout *guarded)
{
    uint64_t cost = cost_of_guards(guarded);
    return !cost ||
           cache_usage(device)->overhead + cost <= budget_for(device, quota, guarded->size);
}

struct heap_usage heap_usage(const struct device *device)
{
    return *cache_usage(device);
}
