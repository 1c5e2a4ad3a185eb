/* What a checked copy is to watch in one launch or node, for --checks=init and streams. */
#include "checks/checked/watch.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "record/journal.h"

#include <stdlib.h>

enum { HEAP_LIMIT = 4096 }; /* of buffers that are listed without being arguments */

uint32_t watch_own_flags(const struct copy *copy)
{
    if (!(settings.checks & CHECK_INIT) || copy->enrolled.kernel->origin != KERNEL_OF_PROGRAM)
        return 0;
    return COPY_WATCH_LOADS | (copy->facts.fills_shared ? COPY_WATCH_SHARED : 0);
}

static void add(struct watch *watch, const struct allocation *buffer, const struct device *device,
                bool is_node)
{
    const struct record_allocation *facts = &buffer->facts;
    bool is_nested = facts->kind == ALLOCATION_DECLARED;
    if (heap_is_readable(buffer, device, is_node) && !buffer->has_declarations)
        watch->ranges[watch->count++] = (struct watched){
            facts->address, facts->address + facts->size + (is_nested ? 0 : settings.slack),
            is_nested};
}

static int by_begin(const void *left, const void *right)
{
    const struct watched *a = left, *b = right;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

void watch_list(struct watch *watch, const struct copy *copy, const struct operation *launch,
                bool is_node)
{
    const struct device *device = copy->context->device;
    uint64_t limit = watch->flags & COPY_WATCH_FOOTPRINTS ? FOOTPRINT_BUFFERS : HEAP_LIMIT;
    bool takes_heap = copy->facts.follows_memory && !is_node && allocation_count(device) <= limit;
    watch->ranges = calloc_or_die(takes_heap ? allocation_count(device) : launch->buffer_count + 1,
                                  sizeof *watch->ranges);
    for (const struct allocation *each = takes_heap ? allocation_list(device) : NULL; each;
         each = each->next)
        add(watch, each, device, false);
    for (uint32_t i = 0; !takes_heap && i < launch->buffer_count && watch->count < limit; i++)
        add(watch, launch->buffers[i], device, is_node);
    qsort(watch->ranges, watch->count, sizeof *watch->ranges, by_begin);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < watch->count; i++) {
        if (!kept || watch->ranges[i].begin >= watch->ranges[kept - 1].end)
            watch->ranges[kept++] = watch->ranges[i];
    }
    watch->count = kept;
}

static struct copy_watch *watch_in(void *added, const struct rewritten *facts)
{
    return (struct copy_watch *)((char *)added + added_layout_of(facts).watch);
}

static void point_at_footprints(struct copy_watch *to, const struct watch *watch, uint32_t map)
{
    to->footprints = watch->footprints - (map + sizeof(uint64_t)) * COPY_FOOTPRINT_SCALE;
}

bool watch_describe(void *added, const struct copy *copy, const struct operation *launch,
                    const struct watch *watch, struct large_map *large)
{
    struct copy_header *header = added;
    struct copy_watch *own = watch_in(added, &copy->facts);
    const uint32_t *block = launch->block;
    header->watch = watch->flags;
    header->shared_fill = ACCESS_UNWRITTEN_WORD;
    *own = (struct copy_watch){.early = watch_early(watch),
                               .early_offset = watch->count * sizeof(struct access_footprint),
                               .row_threads = block[0],
                               .layer_threads = block[0] * block[1],
                               .block_threads = block[0] * block[1] * block[2]};
    point_at_footprints(own, watch, copy->facts.watch_map);
    bool fits = watch->count <= copy->facts.watch_limit;
    large->bytes = copy_map_bytes(watch->count);
    struct copy_map *map =
        fits ? (struct copy_map *)(own + 1) : (large->map = calloc_or_die(1, large->bytes));
    uint64_t *edge = map->edges;
    *edge++ = 0;
    for (uint32_t i = 0; i < watch->count; i++) {
        *edge++ = watch->ranges[i].begin;
        *edge++ = watch->ranges[i].end;
    }
    *edge = UINT64_MAX;
    map->count = edge - map->edges;
    return fits;
}

void watch_place(void *added, const struct copy *copy, const struct watch *watch, uint64_t map)
{
    struct copy_watch *own = watch_in(added, &copy->facts);
    own->map = map;
    point_at_footprints(own, watch, (uint32_t)map);
    if (!map) {
        ((struct copy_header *)added)->watch = 0;
        journal_note("--checks left out some launches: the GPU had no room for their lists.");
    }
}

void watch_label(const struct watch *watch, struct access_footprint *footprints, uint32_t node)
{
    for (size_t i = 0; i < watch_slots(watch); i++) {
        const struct watched *range = &watch->ranges[i % watch->count];
        footprints[i].begin = range->begin | (range->is_nested ? FOOTPRINT_POOLED : 0) |
                              (i < watch->count ? 0 : FOOTPRINT_EARLY);
        footprints[i].node = node;
    }
}
