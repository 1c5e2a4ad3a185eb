/* Keeps freed blocks mapped and armed for the next allocation.
 *
 * A block is on three lists. Its bucket has the blocks whose canaries suit the same sizes, which
 * cost nothing to reuse. Its size class has those with about as much memory, which cost a launch.
 * The device's list has them all. */
#include "heap/private/cache.h"

#include "heap/private/sites.h"
#include "heap/private/supply.h"
#include "record/journal.h"

#include <utlist.h>

enum {
    LOOK_AHEAD = 8,
    BUCKET_SETS = 512,
    BUCKET_WAYS = 4,     /* one cache line */
    SHARED_LIMIT = 1024, /* shared blocks take little memory, but their views take addresses */
    SHARED_LENDING = 4,  /* and cost more to map than a cell this many times too large */
    LENDING_CLASSES = 4 * SIZE_CLASS_STEPS, /* a block serves down to a sixteenth of its size */
};

/* Moving the canaries of a block costs a launch. For a small one of a size that has been freed
 * before, and so is likely to come again, a new block is the better buy. */
#define WORTH_REARMING (4 * MIB)
#define STALE_AFTER SECONDS

/* Servers leave up to this much for what cannot ask for the cache: the driver's own needs, and
 * other processes. */
#define ROOM_LEFT GIB

static LARGE_TABLE struct bucket {
    uint64_t key;
    struct block *blocks; /* longest idle first */
} buckets[BUCKET_SETS][BUCKET_WAYS];

static LARGE_TABLE struct block *classes[DEVICE_LIMIT][BLOCK_PACKED + 1][SIZE_CLASSES];

static struct cache {
    struct heap_usage usage;
    uint64_t leeway;                   /* above the usual limit; see cache_make_room */
    uint64_t leeway_peak;              /* when that was last cut */
    uint64_t freed_bytes;              /* ever; the clock of the quarantine */
    uint64_t shared_count, page_count; /* of shared blocks, and of those that are one page */
    struct block *blocks;              /* longest idle first */
} caches[DEVICE_LIMIT];

static struct cache *cache_of(const struct device *device)
{
    return &caches[device->ordinal];
}

struct heap_usage *cache_usage(const struct device *device)
{
    return &cache_of(device)->usage;
}

/* An empty bucket keeps its key until another needs the room. NULL if there is none. */
static struct bucket *bucket_for(uint64_t key, bool create)
{
    struct bucket *set = buckets[key % BUCKET_SETS], *spare = NULL;
    for (struct bucket *bucket = set; bucket < set + BUCKET_WAYS; bucket++) {
        if (bucket->key == key)
            return bucket;
        if (create && !bucket->blocks && (!spare || !bucket->key))
            spare = bucket;
    }
    if (spare)
        spare->key = key;
    return spare;
}

static uint64_t key_of(const struct device *device, enum block_kind kind, uint64_t size,
                       const struct stream *stream)
{
    return hash_mix(hash_mix((uintptr_t)stream, (uintptr_t)device + kind), size);
}

/* What stands for the size of a block whose size varies. One whose tenant needed no canaries has
 * none ready for the next, so it is kept for a buffer that is not likely to need them either. */
static uint64_t rough_size(const struct layout *layout, bool exposed)
{
    return hash_mix(layout->bytes - layout->surplus, exposed ? ~layout_neighbourhood(layout) : 0);
}

static struct block **class_list(const struct block *block)
{
    return &classes[block->device->ordinal][block->kind][size_class_of(block->layout.bytes)];
}

void cache_put(struct block *block, struct stream *stream)
{
    struct cache *cache = cache_of(block->device);
    cache->usage.cached += block->layout.bytes;
    cache->freed_bytes += block->kind == BLOCK_SHARED ? GPU_PAGE : block->layout.bytes;
    cache->shared_count += block->kind == BLOCK_SHARED;
    cache->page_count += block->layout.bytes == GPU_PAGE;
    block->cached_at_bytes = cache->freed_bytes;
    block->cached_at_time = clock_coarse();
    if (stream) {
        sites_note_free(block->tenant->facts.stack);
        *sites_exposure(block->tenant->facts.stack, block->layout.size) = block->was_exposed;
    }
    /* A block that was lent to a much smaller buffer gets no bucket, so that it is free again when
     * a buffer of its own size comes. */
    bool lent = block->layout.surplus > block->layout.bytes / SIZE_CLASS_STEPS;
    uint64_t size =
        block->varies ? rough_size(&block->layout, block->was_exposed) : block->layout.size;
    block->bucket =
        lent ? NULL : bucket_for(key_of(block->device, block->kind, size, stream), true);
    if (block->bucket)
        DL_APPEND2(block->bucket->blocks, block, bucket_prev, bucket_next);
    struct block **list = class_list(block);
    DL_APPEND2(*list, block, class_prev, class_next);
    DL_APPEND(cache->blocks, block);
}

void cache_remove(struct block *block)
{
    const struct block *next = block->bucket ? block->bucket_next : NULL;
    if (next) {
        prefetch(next->views[(next->turn + 1) % BLOCK_VIEWS], sizeof(struct slot));
        prefetch(next->tenant ? &next->tenant->block : NULL, 1);
        prefetch(next->bucket_next, BLOCK_CACHE_BYTES);
    }
    struct cache *cache = cache_of(block->device);
    struct block **list = class_list(block);
    /* NOLINTBEGIN(clang-analyzer-core.NullDereference): it is on the lists */
    if (block->bucket)
        DL_DELETE2(block->bucket->blocks, block, bucket_prev, bucket_next);
    DL_DELETE2(*list, block, class_prev, class_next);
    DL_DELETE(cache->blocks, block);
    /* NOLINTEND(clang-analyzer-core.NullDereference) */
    cache->usage.cached -= block->layout.bytes;
    cache->shared_count -= block->kind == BLOCK_SHARED;
    cache->page_count -= block->layout.bytes == GPU_PAGE;
}

/* By how much a block of `bytes` would take the total past its limit. That is the program's own
 * peak, plus a sixteenth, plus `leeway` up to a half, plus room for small blocks. */
static uint64_t excess(const struct cache *cache, uint64_t bytes, uint64_t leeway)
{
    const struct heap_usage *usage = &cache->usage;
    uint64_t peak = most(usage->peak, usage->needed + bytes);
    uint64_t limit = peak + least(peak / 16 + leeway, peak / 2) + settings.quarantine + 128 * MIB;
    uint64_t total = usage->live + usage->cached + bytes;
    return total - least(total, limit);
}

/* Whether blocks like this take too little of the cache to be worth sparing. Those of one page fill
 * the quarantine, and with only a few besides, their buffers keep moving each other's canaries. */
static bool are_few(const struct cache *cache, enum block_kind kind, uint64_t bytes)
{
    return kind == BLOCK_SHARED
               ? cache->shared_count <= SHARED_LIMIT
               : bytes == GPU_PAGE && cache->page_count <= settings.quarantine / GPU_PAGE * 3 / 2;
}

/* The largest block that the buffer may have. What it does not use cannot be had back while it
 * lives. So it gets much more than it needs only if it is likely to be freed soon, and the card
 * has room to spare. */
static uint64_t largest_block(const struct cache_request *request)
{
    const struct heap_usage *usage = cache_usage(request->device);
    uint64_t bytes = request->layout.bytes;
    uint64_t card =
        least(request->device->memory_bytes, quota_limit(request->device, request->quota));
    bool short_lived = sites_is_short_lived(request->stack);
    if (short_lived && request->kind == BLOCK_SHARED)
        return bytes * SHARED_LENDING;
    if (bytes <= GPU_PAGE || !short_lived)
        return bytes + bytes / SIZE_CLASS_STEPS;
    uint64_t spare = (card - least(card, usage->peak)) / 2, unused = usage->live - usage->needed;
    return bytes + most(bytes / 4, spare - least(spare, unused));
}

/* A block with no view left has lost its old address, and one that would fill much of the
 * quarantine has to make do with a new view. */
static bool quarantined(const struct block *block)
{
    return block->views[block->turn] && block->layout.bytes <= settings.quarantine / 16 &&
           cache_of(block->device)->freed_bytes - block->cached_at_bytes < settings.quarantine;
}

/* A check that is due in the new buffer's own stream can be queued before the block changes hands.
 * Where the canaries stay as they are, that stream has to wait for nothing else. */
static bool available(const struct block *block, const struct cache_request *request)
{
    const struct stream *stream = request->stream;
    if ((block->owes_check && (!stream || block->due_on != stream)) ||
        (block->context && block->context != request->context))
        return false;
    struct layout layout = layout_stretched(request->layout, block->layout.bytes);
    bool unchanged = block->freed.stream == stream && layout_same_place(&block->layout, &layout) &&
                     layout_same_place(&block->painted, &layout);
    return unchanged ||
           (block_vacated_for(block, stream) && fence_set_precedes(&block->checks, stream));
}

struct block *cache_take_same(const struct heap_request *request, enum block_kind kind)
{
    const struct stream *stream = request->stream;
    const struct bucket *bucket =
        bucket_for(key_of(request->device, kind, request->size, stream), false);
    struct block *block = bucket ? bucket->blocks : NULL;
    prefetch(block, BLOCK_CACHE_BYTES);
    if (!block || !block->is_usual || block->owes_check || block->context || block->kind != kind ||
        block->layout.size != request->size || block->freed.stream != stream ||
        quarantined(block) ||
        !(layout_same_place(&block->painted, &block->layout) ||
          fence_set_precedes(&block->checks, stream)))
        return NULL;
    cache_remove(block);
    return block;
}

/* Sets `*seen` if a buffer that would have gone there has been freed before. */
static struct block *from_bucket(const struct cache_request *request, uint64_t size, bool *seen)
{
    const struct bucket *bucket =
        bucket_for(key_of(request->device, request->kind, size, request->stream), false);
    struct block *block = bucket ? bucket->blocks : NULL;
    *seen |= bucket != NULL;
    bool fits = block && block->kind == request->kind && block->device == request->device &&
                block->layout.bytes - block->layout.surplus == request->layout.bytes;
    return fits && !quarantined(block) && available(block, request) ? block : NULL;
}

/* A block that another stream is holding up goes to the back, or a few would hide all the rest. */
static struct block *from_class(struct block **list, const struct cache_request *request,
                                uint64_t largest, bool only_stale)
{
    uint64_t now = clock_coarse();
    struct block *block = *list, *next;
    for (int i = 0; block && i < LOOK_AHEAD; i++, block = next) {
        next = block->class_next;
        if (block->layout.bytes < request->layout.bytes || block->layout.bytes > largest ||
            quarantined(block))
            continue;
        if (!available(block, request)) {
            DL_DELETE2(*list, block, class_prev, class_next);
            DL_APPEND2(*list, block, class_prev, class_next);
        } else if (!only_stale || block->layout.size == request->layout.size ||
                   now - block->cached_at_time > STALE_AFTER) {
            return block;
        }
    }
    return NULL;
}

/* In order of cost: a block whose last tenant had this size; one whose canaries suit its
 * neighbourhood; any of its size class; and, if it is shared or the cache is at its limit, a larger
 * one. */
struct block *cache_choose(const struct cache_request *request)
{
    bool seen = false;
    struct block *block = from_bucket(request, request->layout.size, &seen);
    bool exposed = *sites_exposure(request->stack, request->layout.size);
    if (block || (block = from_bucket(request, rough_size(&request->layout, exposed), &seen)))
        return block;

    struct cache *cache = cache_of(request->device);
    uint64_t bytes = request->layout.bytes, largest = largest_block(request);
    bool few = are_few(cache, request->kind, bytes), over = excess(cache, bytes, 0) > 0;
    bool full = request->kind == BLOCK_SHARED ? over || !few : over && !few;
    bool only_stale = request->stream && seen && bytes <= WORTH_REARMING && !full;
    /* The sizes of a job peak at different times. Lending one size's blocks to another keeps the
     * total near the program's own peak, with no driver call. */
    unsigned first = size_class_of(bytes);
    bool lends = full || request->kind == BLOCK_SHARED;
    unsigned last = size_class_of(lends ? largest : least(largest, size_class_round_up(bytes)));
    struct block **lists = classes[request->device->ordinal][request->kind];
    for (unsigned i = first; !block && i <= least(last, first + LENDING_CLASSES); i++)
        block = lists[i] ? from_class(&lists[i], request, largest, only_stale) : NULL;
    return block;
}

static void destroy(struct block *block)
{
    cache_remove(block);
    supply_destroy(block);
}

static bool shrink_to(struct cache *cache, uint64_t bytes)
{
    bool shrinks = cache->usage.cached > bytes;
    while (cache->usage.cached > bytes)
        destroy(cache->blocks);
    return shrinks;
}

/* The cache keeps a quarter, or a job on a nearly full card would map memory for every buffer. */
bool cache_leave_room(const struct device *device, uint64_t room)
{
    return shrink_to(cache_of(device), room - least(ROOM_LEFT, room / 4 * 3));
}

/* Making a block costs the same whatever its size, so the fewest blocks go: the smallest that is
 * enough, or else the largest. Blocks that a training loop no longer uses go first. */
static struct block *victim(const struct cache *cache, uint64_t wanted)
{
    uint64_t now = clock_coarse();
    struct block *block, *best = NULL;
    DL_FOREACH (cache->blocks, block) {
        if (block->owes_check || !block_vacated_for(block, NULL))
            continue;
        if (now - block->cached_at_time > STALE_AFTER)
            return block;
        uint64_t bytes = block->layout.bytes, other = best ? best->layout.bytes : 0;
        if (are_few(cache, block->kind, bytes))
            continue;
        if (other < wanted ? bytes > other : bytes >= wanted && bytes < other)
            best = block;
    }
    return best;
}

/* A loop that needs a little more than the limit would destroy and make blocks in every step, so
 * each eviction of a block in recent use raises the limit. Those that come of the program's growing
 * say little of its steady state, and fade. */
uint64_t cache_make_room(const struct cache_request *request, bool *evicted)
{
    struct cache *cache = cache_of(request->device);
    uint64_t bytes = request->layout.bytes;
    if (request->kind == BLOCK_GUARDED && sites_is_short_lived(request->stack))
        bytes = least(size_class_round_up(bytes), largest_block(request) / GPU_PAGE * GPU_PAGE);
    if (cache->usage.peak > cache->leeway_peak + cache->leeway_peak / 64) {
        cache->leeway_peak = cache->usage.peak;
        cache->leeway /= 2;
    }
    struct block *block;
    for (uint64_t wanted;
         (wanted = excess(cache, bytes, cache->leeway)) && (block = victim(cache, wanted));) {
        if (clock_coarse() - block->cached_at_time <= STALE_AFTER)
            cache->leeway += most(block->layout.bytes / 8, least(block->layout.bytes, 8 * MIB));
        destroy(block);
        *evicted = true;
    }
    uint64_t room = quota_room(request->device, request->quota);
    *evicted |= shrink_to(cache, room - least(room, bytes));
    return bytes;
}

/* A job that has lost most of its cached blocks has to grow again, and does so as at its start.
 * With its old peak and sites, it would fill the cache with workspaces, lend those to small
 * activations, and have to make them again at the peak. */
static void begin_phase_if_shrunk(struct cache *cache)
{
    struct heap_usage *usage = &cache->usage;
    if (usage->live + usage->cached >= (usage->needed + usage->peak) / 2)
        return;
    usage->peak = usage->needed;
    cache->leeway = cache->leeway_peak = 0;
    sites_begin_phase();
}

void cache_trim(const struct device *device, uint64_t age)
{
    struct cache *cache = cache_of(device);
    uint64_t now = clock_coarse();
    bool trimmed = false;
    for (; cache->blocks && now - cache->blocks->cached_at_time >= age; trimmed = true)
        destroy(cache->blocks);
    if (trimmed)
        begin_phase_if_shrunk(cache);
}

void cache_set_overdue(const struct device *device)
{
    struct block *block;
    DL_FOREACH (cache_of(device)->blocks, block)
        block_set_overdue(block);
}
