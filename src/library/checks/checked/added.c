/* Works out the added parameter of a checked copy, for one launch or one node of a graph. */
#include "checks/checked/added.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "checks/checked/descriptors.h"
#include "checks/checked/support.h"
#include "heap/mapped.h"
#include "heap/marks.h"

#include <stdlib.h>
#include <string.h>

/* No GPU has memory below the first, or from the second on. */
#define LOWEST_ADDRESS (64 * KIB)
#define ADDRESS_LIMIT (UINT64_C(1) << 57)

/* Shell's method. A call to qsort for each comparison would cost more than the rest of a launch. */
static void sort(struct zone *zones, size_t count)
{
    for (size_t gap = count / 16 + 1;; gap = gap / 3 + 1) {
        for (size_t i = gap; i < count; i++) {
            struct zone zone = zones[i];
            size_t at = i;
            for (; at >= gap && zones[at - gap].begin > zone.begin; at -= gap)
                zones[at] = zones[at - gap];
            zones[at] = zone;
        }
        if (gap == 1)
            return;
    }
}

/* There is room for COPY_FIXED_ZONES more. */
static void add_fixed_zones(struct zone *zones, size_t *count)
{
    struct zone arena = mapped_arena();
    if (arena.end) {
        zones[(*count)++] = (struct zone){arena.begin, arena.begin + 1};
        zones[(*count)++] = (struct zone){arena.end - 2, arena.end};
    }
}

/* The zones are sorted, and there is room for the edges of all. */
static void write_map(struct copy_map *map, const struct zone *zones, size_t count)
{
    uint64_t *edge = map->edges;
    *edge++ = 0;
    *edge = LOWEST_ADDRESS;
    for (const struct zone *zone = zones; zone < zones + count; zone++) {
        if (zone->begin <= *edge) {
            *edge = most(*edge, zone->end);
        } else if (zone->end > zone->begin) {
            *++edge = zone->begin;
            *++edge = zone->end;
        }
    }
    *++edge = ADDRESS_LIMIT;
    *++edge = UINT64_MAX;
    map->count = edge - map->edges;
}

static struct zone interval_at(const struct copy_map *map, uint64_t address)
{
    for (uint64_t i = 1; i < map->count; i += 2) {
        if (address >= map->edges[i] && address < map->edges[i + 1])
            return (struct zone){map->edges[i], map->edges[i + 1]};
    }
    return (struct zone){0};
}

static struct allocation *buffer_of(const struct rewrite_pointer *pointer,
                                    const struct operation *launch)
{
    uint64_t value = pointer_value(pointer, launch);
    if (value < LOWEST_ADDRESS)
        return NULL;
    return pointer->variable ? heap_find(value)
                             : zones_owner(launch->buffers, launch->buffer_count, value);
}

static struct copy_bounds bounds_for(const struct rewrite_guess *guess, struct zone allowed)
{
    int64_t first = (int64_t)allowed.begin - guess->first, last = (int64_t)allowed.end - guess->end;
    if (first > last || last < 0 || allowed.begin == allowed.end)
        return (struct copy_bounds){UINT64_MAX, 0};
    return (struct copy_bounds){first < 0 ? 0 : first, last};
}

/* Returns false if there is no room for them, as there never is for marks. Leaving zones out only
 * lets accesses through. */
static bool add_zones(struct zone *zones, size_t *count, size_t room,
                      const struct allocation *buffer, uint32_t round)
{
    struct zone around[ZONES_LIMIT];
    if (marks_within(buffer, NULL))
        return false;
    for (unsigned i = 0, found = zones_around(buffer, round, around); i < found; i++) {
        bool is_known = false;
        for (size_t k = 0; k < *count; k++)
            is_known |= zones[k].begin == around[i].begin && zones[k].end == around[i].end;
        if (!is_known && *count == room)
            return false;
        if (!is_known)
            zones[(*count)++] = around[i];
    }
    return true;
}

/* A node's pooled tensors are not the heap's of today, so they are looked for among its own. */
static void write_ends(uint32_t *ends, const struct rewritten *facts,
                       const struct operation *launch, uint32_t round)
{
    struct heap_reach reach = heap_reach();
    for (uint32_t i = 0, count = launch->argument_bytes / 8; i < count; i++) {
        uint64_t value = operation_word(launch, 8 * i);
        ends[i] = 1;
        if (!heap_may_hold(reach, value))
            continue;
        const struct allocation *buffer =
            round == ZONES_NOW ? heap_find_innermost(value)
                               : zones_owner(launch->buffers, launch->buffer_count, value);
        struct zone allowed;
        bool is_inside = buffer && zones_allowed(buffer, round, &allowed) &&
                         value >= allowed.begin && value < allowed.end;
        uint32_t end = is_inside ? (uint32_t)least(allowed.end, value | UINT32_MAX) & ~1U : 1;
        /* The kernel takes its offsets from the low words alone. */
        bool wraps = end < (uint32_t)facts->highest_end ||
                     (uint32_t)value > (uint32_t)facts->lowest_first - 1;
        ends[i] = wraps ? 1 : end;
    }
}

/* A pointer that is no view's start may go anywhere. One into a view with gaps is never plainly
 * fine. */
static void write_views(struct view_bounds *views, struct zone *allowed, uint64_t known,
                        const struct rewritten *facts, const struct operation *launch)
{
    for (uint32_t i = 0; i < facts->view_count; i++) {
        views[i] = (struct view_bounds){.end = UINT64_MAX};
        for (uint32_t k = 0; k < launch->view_count; k++) {
            const struct view_bounds *view = &launch->views[k].bounds;
            if (!(known >> i & 1) || view->begin != pointer_value(&facts->pointers[i], launch))
                continue;
            views[i] = *view;
            struct zone both = {most(view->begin, allowed[i].begin),
                                least(view->end, allowed[i].end)};
            allowed[i] = view->levels->stride || both.begin > both.end ? (struct zone){0} : both;
        }
    }
}

/* Its marks are ours, so its memory is there to be read. */
static bool has_overwritten_tensor(const struct operation *launch)
{
    bool has = false;
    for (uint32_t i = 0; marks_all() && i < launch->buffer_count; i++)
        has |= launch->buffers[i]->marks && launch->buffers[i]->pooled.loss.made_at;
    return has;
}

bool added_describe(void *added, const struct copy *copy, const struct operation *launch,
                    uint32_t round)
{
    const struct rewritten *facts = &copy->facts;
    struct copy_bounds *bounds = (struct copy_bounds *)((struct copy_header *)added + 1);
    struct added_layout at = added_layout_of(facts);
    struct view_bounds *views = (struct view_bounds *)((char *)added + at.views);
    struct copy_map *map = (struct copy_map *)((char *)added + at.map);
    size_t room = facts->zone_limit, count = 0;
    struct zone zones[room + COPY_FIXED_ZONES], allowed[REWRITE_POINTERS];
    uint64_t known = 0;
    bool is_whole = true;
    for (uint64_t rest = facts->pointers_used; rest; rest &= rest - 1) {
        unsigned i = __builtin_ctzll(rest);
        const struct allocation *buffer = buffer_of(&facts->pointers[i], launch);
        known |= (uint64_t)(buffer && zones_allowed(buffer, round, &allowed[i])) << i;
        is_whole &= !buffer || add_zones(zones, &count, room, buffer, round);
    }
    write_views(views, allowed, known, facts, launch);
    bool doubts = facts->has_descriptors && descriptors_in_doubt(launch, round);
    *(struct copy_header *)added = (struct copy_header){
        .never_skip = checked_faults_are_wanted() || has_overwritten_tensor(launch),
        .shared_end =
            copy->shared_start + (launch->shared_bytes
                                      ? round_up(copy->shared_bytes, 16) + launch->shared_bytes
                                      : copy->shared_bytes),
        .doubts_descriptors = doubts};
    for (uint32_t i = 0;
         (doubts || !facts->uses_only_pointers) && is_whole && i < launch->buffer_count; i++)
        is_whole = add_zones(zones, &count, room, launch->buffers[i], round);
    add_fixed_zones(zones, &count);
    sort(zones, count);
    write_map(map, zones, count);

    for (uint32_t i = 0; i < facts->guess_count; i++) {
        const struct rewrite_guess *guess = &facts->guesses[i];
        struct zone zone = {0};
        if (guess->pointers & known)
            zone = allowed[__builtin_ctzll(guess->pointers & known)];
        for (uint64_t rest = guess->pointers & known ? 0 : guess->pointers; rest && !zone.end;
             rest &= rest - 1)
            zone = interval_at(map, pointer_value(&facts->pointers[__builtin_ctzll(rest)], launch));
        bounds[i] = bounds_for(guess, zone);
    }
    if (facts->has_ends)
        write_ends((uint32_t *)((char *)added + at.ends), facts, launch, round);
    return is_whole;
}

static void make_room(struct large_map *large, size_t zones)
{
    if (large->zone_count + zones + COPY_FIXED_ZONES <= large->capacity)
        return;
    large->capacity = 2 * (large->capacity + zones) + 256;
    large->zones = reallocarray(large->zones, large->capacity, sizeof *large->zones);
    large->previous = reallocarray(large->previous, large->capacity, sizeof *large->zones);
    large->settled = reallocarray(large->settled, large->capacity, sizeof *large->zones);
    large->map = realloc(large->map, copy_map_bytes(large->capacity));
    if (!large->zones || !large->previous || !large->settled || !large->map)
        fatal("out of host memory");
}

static void gather(struct large_map *large, const struct allocation *buffer, uint32_t round)
{
    for (const struct marks *marks = NULL; buffer && (marks = marks_within(buffer, marks));) {
        make_room(large, marks->count);
        for (const struct mark *mark = marks->list; mark < marks->list + marks->count; mark++)
            large->zones[large->zone_count++] = (struct zone){mark->begin, zones_even(mark->end)};
    }
    make_room(large, ZONES_LIMIT);
    if (buffer)
        large->zone_count += zones_around(buffer, round, large->zones + large->zone_count);
}

/* The heap's oldest buffers come first and seldom change, so their zones are kept sorted. */
static void sort_again(struct large_map *large)
{
    struct zone *zones = large->zones;
    size_t count = large->zone_count, same = 0;
    while (same < least(count, large->previous_count) &&
           memcmp(&zones[same], &large->previous[same], sizeof *zones) == 0)
        same++;
    memcpy(large->previous + same, zones + same, (count - same) * sizeof *zones);
    large->previous_count = count;
    if (same < large->settled_count || same > large->settled_count * 5 / 4) {
        sort(memcpy(large->settled, zones, same * sizeof *zones), same);
        large->settled_count = same;
    }
    const struct zone *old = large->settled, *young = zones + large->settled_count;
    sort(zones + large->settled_count, count - large->settled_count);
    for (struct zone *to = zones; old < large->settled + large->settled_count; to++)
        *to = young < zones + count && young->begin < old->begin ? *young++ : *old++;
}

bool large_map_fill(struct large_map *large, const struct copy *copy,
                    const struct operation *launch, uint32_t round, const struct device *device)
{
    bool may_change = false;
    large->zone_count = 0;
    gather(large, NULL, round);
    for (const struct allocation *each = device ? allocation_list(device) : NULL; each;
         each = each->next) {
        gather(large, each, round);
        may_change |= each->facts.kind == ALLOCATION_STREAM_ORDERED ||
                      each->facts.kind == ALLOCATION_DECLARED;
    }
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        gather(large, launch->buffers[i], round);
    for (uint32_t i = 0; i < copy->facts.pointer_count; i++)
        gather(large, heap_find(copy->facts.pointers[i].variable), round);
    add_fixed_zones(large->zones, &large->zone_count);
    sort_again(large);
    write_map(large->map, large->zones, large->zone_count);
    large->bytes = sizeof *large->map + (large->map->count + 1) * sizeof(uint64_t);
    return may_change;
}

void large_map_release(struct large_map *large)
{
    free(large->zones);
    free(large->previous);
    free(large->settled);
    free(large->map);
}

void added_list_parameters(void **parameters, const struct kernel *kernel, void *arguments,
                           void *added)
{
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
        parameters[i] = (char *)arguments + kernel->parameters[i].offset;
    parameters[kernel->parameter_count] = added;
}
