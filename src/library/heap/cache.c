/* Keeps freed blocks mapped and armed for the next allocation of that size. */
#include "heap/cache.h"

#include "base/fatal.h"
#include "base/slab.h"
#include "heap/packed.h"
#include "record/journal.h"

#include <uthash.h>
#include <utlist.h>

enum { LOOK_AHEAD = 8 };

/* Moving the canaries of a block costs a launch. For a small one of a size that has been freed
 * before, and so is likely to come again, a new block is the better buy. */
#define WORTH_REARMING (4 * MIB)
#define STALE_AFTER SECONDS

/* `size` is 0 in the buckets that go by the block's bytes alone. */
struct bucket_key {
    uint64_t device_and_kind;
    uint64_t bytes_or_offset;
    uint64_t size;
    const struct stream *stream;
};

struct bucket {
    struct bucket_key key;
    struct block *blocks; /* longest idle first */
    UT_hash_handle hh;
};

static struct bucket *buckets;

static unsigned hash_of(const struct bucket_key *key)
{
    uint64_t hash = hash_mix(key->device_and_kind << 48 ^ key->size, key->bytes_or_offset);
    return (unsigned)hash_mix(hash, (uintptr_t)key->stream);
}

static struct bucket *bucket_for(struct bucket_key key, bool create)
{
    unsigned hash = hash_of(&key);
    struct bucket *bucket;
    HASH_FIND_BYHASHVALUE(hh, buckets, &key, sizeof key, hash, bucket);
    if (!bucket && create) {
        bucket = slab_take(sizeof *bucket);
        bucket->key = key;
        HASH_ADD_BYHASHVALUE(hh, buckets, key, sizeof key, hash, bucket);
    }
    return bucket;
}

static struct bucket_key by_bytes(const struct device *device, enum block_kind kind,
                                  struct layout layout)
{
    return (struct bucket_key){(uint64_t)device->ordinal << 8 | kind, layout.bytes, 0, NULL};
}

static struct bucket_key by_layout(const struct device *device, enum block_kind kind,
                                   struct layout layout, const struct stream *stream)
{
    return (struct bucket_key){(uint64_t)device->ordinal << 8 | kind, layout.offset, layout.size,
                               stream};
}

void cache_put(struct block *block, struct stream *stream)
{
    struct device *device = block->device;
    device->cached_bytes += block->layout.bytes;
    device->freed_bytes += block->layout.bytes;
    block->cached_at_bytes = device->freed_bytes;
    block->cached_at_time = clock_coarse();
    block->same_layout.bucket =
        bucket_for(by_layout(device, block->kind, block->layout, stream), true);
    block->same_bytes.bucket = bucket_for(by_bytes(device, block->kind, block->layout), true);
    DL_APPEND2(block->same_layout.bucket->blocks, block, same_layout.prev, same_layout.next);
    DL_APPEND2(block->same_bytes.bucket->blocks, block, same_bytes.prev, same_bytes.next);
    DL_APPEND(device->cached, block);
}

void cache_remove(struct block *block)
{
    const struct block *next = block->same_layout.next;
    if (next) {
        prefetch(next->views[(next->turn + 1) % BLOCK_VIEWS], sizeof(struct slot));
        prefetch(next->tenant ? &next->tenant->block : NULL, 1);
        prefetch(next->same_layout.next, BLOCK_CACHE_BYTES);
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
    DL_DELETE2(block->same_layout.bucket->blocks, block, same_layout.prev, same_layout.next);
    DL_DELETE2(block->same_bytes.bucket->blocks, block, same_bytes.prev, same_bytes.next);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
    DL_DELETE(block->device->cached, block);
    block->device->cached_bytes -= block->layout.bytes;
}

/* A block with no view left has lost its old address, and one that would fill much of the
 * quarantine has to make do with a new view. */
static bool quarantined(const struct block *block)
{
    return block->views[block->turn] && block->layout.bytes <= settings.quarantine / 16 &&
           block->device->freed_bytes - block->cached_at_bytes < settings.quarantine;
}

/* By how much `bytes` more would take gpuguard past the program's own peak, plus a quarter of it,
 * plus `leeway` up to another quarter. */
static uint64_t excess(const struct device *device, uint64_t bytes, uint64_t leeway)
{
    uint64_t peak = most(device->peak_bytes, device->needed_bytes + bytes);
    uint64_t limit = peak + peak / 4 + least(leeway, peak / 4) + settings.quarantine + 128 * MIB;
    uint64_t total = device->live_bytes + device->cached_bytes + bytes;
    return total - least(total, limit);
}

/* Without virtual memory management, cells belong to a context. */
static bool reachable(const struct block *block)
{
    CUcontext current = NULL;
    if (!block->chunk || !block->chunk->context)
        return true;
    driver.cuCtxGetCurrent(&current);
    return block->chunk->context->handle == current;
}

/* A check that is due in the new buffer's own stream can be queued before the block changes hands.
 */
static bool due_elsewhere(const struct block *block, const struct stream *stream)
{
    return block->owes_check && (!stream || block->due_on != stream);
}

static bool available(const struct block *block, const struct stream *stream)
{
    return !quarantined(block) && block_vacated_for(block, stream) &&
           fence_set_precedes(&block->checks, stream) && !due_elsewhere(block, stream) &&
           reachable(block);
}

/* The sizes of a training step peak at different times. Lending one size's blocks to another keeps
 * the total near the program's own peak, with no driver call once the step has been seen. */
static struct block *smallest_larger(const struct device *device, uint64_t bytes,
                                     const struct stream *stream)
{
    for (struct layout larger = {.bytes = bytes}; larger.bytes <= bytes + bytes / 2;
         larger.bytes += ARENA_PAGE) {
        const struct bucket *bucket = bucket_for(by_bytes(device, BLOCK_GUARDED, larger), false);
        struct block *block = bucket ? bucket->blocks : NULL;
        while (block && !available(block, stream))
            block = block->same_bytes.next;
        if (block)
            return block;
    }
    return NULL;
}

struct block *cache_choose(struct device *device, enum block_kind kind, struct layout layout,
                           const struct stream *stream)
{
    struct bucket *bucket = bucket_for(by_layout(device, kind, layout, stream), false);
    struct block *block = bucket ? bucket->blocks : NULL;
    prefetch(block, BLOCK_CACHE_BYTES);
    if (block && !quarantined(block) && !due_elsewhere(block, stream) && reachable(block))
        return block;

    bool large = layout.bytes > WORTH_REARMING;
    bool eager = !stream || !bucket || large || excess(device, layout.bytes, UINT64_MAX);
    uint64_t now = clock_coarse();
    bucket = bucket_for(by_bytes(device, kind, layout), false);
    block = bucket ? bucket->blocks : NULL;
    for (int i = 0; block && i < LOOK_AHEAD; i++, block = block->same_bytes.next) {
        if (available(block, stream) && (eager || block->layout.size == layout.size ||
                                         now - block->cached_at_time > STALE_AFTER))
            return block;
    }
    return large && kind == BLOCK_GUARDED && excess(device, layout.bytes, 0)
               ? smallest_larger(device, layout.bytes, stream)
               : NULL;
}

static void destroy(struct block *block)
{
    cache_remove(block);
    block_destroy(block);
}

/* Making a block costs the same whatever its size, so the fewest blocks go: the smallest that is
 * enough, or else the largest. Blocks that a training loop no longer uses go first. */
static struct block *victim(const struct device *device, uint64_t wanted)
{
    uint64_t now = clock_coarse();
    struct block *block, *best = NULL;
    DL_FOREACH (device->cached, block) {
        if (block->owes_check || !block_vacated_for(block, NULL))
            continue;
        if (now - block->cached_at_time > STALE_AFTER)
            return block;
        uint64_t bytes = block->layout.bytes, other = best ? best->layout.bytes : 0;
        if (other < wanted ? bytes > other : bytes >= wanted && bytes < other)
            best = block;
    }
    return best;
}

/* A loop that needs a little more than the limit would destroy and make blocks in every step, so
 * each eviction of a block in recent use raises the limit. */
void cache_make_room(struct device *device, uint64_t bytes)
{
    struct block *block;
    for (uint64_t wanted;
         (wanted = excess(device, bytes, device->leeway)) && (block = victim(device, wanted));) {
        if (clock_coarse() - block->cached_at_time <= STALE_AFTER)
            device->leeway += block->layout.bytes / 8;
        destroy(block);
    }
    block_collect();
}

void cache_trim(struct device *device, uint64_t age)
{
    uint64_t now = clock_coarse();
    bool trimmed = false;
    for (; device->cached && now - device->cached->cached_at_time >= age; trimmed = true)
        destroy(device->cached);
    if (!trimmed && HASH_COUNT(buckets) < 4096)
        return;

    struct bucket *bucket, *next;
    HASH_ITER (hh, buckets, bucket, next) {
        if (!bucket->blocks) {
            HASH_DEL(buckets, bucket); /* NOLINT(clang-analyzer-unix.Malloc): uthash */
            slab_give(bucket, sizeof *bucket);
        }
    }
}
