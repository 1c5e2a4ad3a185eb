/* The addresses around a buffer that no kernel may touch. */
#include "heap/zones.h"

#include "access.h"
#include "base/platform.h"
#include "heap/annotated.h"
#include "heap/heap.h"
#include "heap/mapped.h"
#include "heap/marks.h"
#include "heap/nested.h"
#include "record/journal.h"

enum { LEAST_RED_ZONE = 256 }; /* of a pooled tensor */

static bool is_declared(const struct allocation *buffer)
{
    return buffer->facts.kind == ALLOCATION_DECLARED;
}

/* Outside its round, a pooled tensor's memory may be another's, so only its segment bounds it. */
static const struct allocation *bounding(const struct allocation *buffer, uint32_t round)
{
    uint32_t own = buffer->facts.is_pooled ? buffer->pooled.round : 0;
    bool holds = !own || own == (round == ZONES_NOW ? pooled_round() : round);
    return holds ? buffer : heap_find(buffer->facts.address);
}

/* The addresses that hold no other buffer. In a segment of a private pool, whatever
 * comes before a tensor ends in a red zone too. The vacant parts of an annotated pool may be taken
 * before a replay. */
static struct zone territory_of(const struct allocation *buffer, uint32_t round)
{
    const struct record_allocation *facts = &buffer->facts;
    struct zone all = {facts->territory, facts->territory + facts->territory_size};
    const struct allocation *segment = facts->is_pooled ? heap_find(facts->address) : NULL;
    if (segment && segment->facts.kind != ALLOCATION_MAPPING)
        all.begin = most(all.begin - least(buffer->pooled.red_zone, LEAST_RED_ZONE),
                         segment->facts.address);
    if (round == ZONES_NOW && annotated_is_region(buffer) && allocation_live(buffer))
        all = annotated_surroundings(buffer);
    return all;
}

static struct zone extent_of(const struct allocation *buffer)
{
    uint64_t slack = is_declared(buffer) && !annotated_is_region(buffer) ? 0 : settings.slack;
    uint64_t size = allocation_live(buffer) ? buffer->facts.size + slack : 0;
    return (struct zone){buffer->facts.address, buffer->facts.address + size};
}

static unsigned own_zones(const struct allocation *buffer, uint32_t round, struct zone zones[])
{
    if (!buffer || (!allocation_live(buffer) && !buffer->slot))
        return 0; /* its addresses have gone to another */
    struct zone all = territory_of(buffer, round), own = extent_of(buffer);
    struct zone arena = mapped_arena();
    bool ends_slot = all.end > arena.begin && all.end < arena.end &&
                     all.end % ACCESS_UNIT_BYTES == 0 && !is_declared(buffer);
    unsigned count = 0;
    if (all.begin < own.begin)
        zones[count++] = (struct zone){all.begin, zones_even(own.begin)};
    if (own.end < all.end)
        zones[count++] = (struct zone){own.end, ends_slot ? all.end + 1 : zones_even(all.end)};
    return count;
}

unsigned zones_around(const struct allocation *buffer, uint32_t round, struct zone zones[])
{
    buffer = bounding(buffer, round);
    unsigned count = own_zones(buffer, round, zones);
    if (buffer && is_declared(buffer))
        count += own_zones(heap_find(buffer->facts.address), round, zones + count);
    return count;
}

/* A buffer of the program's can run across several of its own mappings. */
bool zones_allowed(const struct allocation *buffer, uint32_t round, struct zone *allowed)
{
    if (marks_within(buffer, NULL)) {
        *allowed = (struct zone){0};
        return true;
    }
    buffer = bounding(buffer, round);
    if (!buffer || buffer->facts.kind == ALLOCATION_MAPPING)
        return false;
    *allowed = extent_of(buffer);
    return true;
}

static uint64_t distance(const struct allocation *buffer, uint64_t address)
{
    uint64_t start = buffer->facts.address, end = start + buffer->facts.size;
    return address < start ? start - address : address < end ? 0 : address - end + 1;
}

struct allocation *zones_owner(struct allocation *const *buffers, uint32_t count, uint64_t address)
{
    struct allocation *owner = NULL;
    for (uint32_t i = 0; i < count; i++) {
        struct allocation *buffer = buffers[i];
        struct zone all = territory_of(buffer, ZONES_NOW);
        if (address < all.begin || address >= all.end)
            continue;
        if (!owner || is_declared(buffer) > is_declared(owner) ||
            (is_declared(buffer) == is_declared(owner) &&
             distance(buffer, address) < distance(owner, address)))
            owner = buffer;
    }
    return owner;
}
