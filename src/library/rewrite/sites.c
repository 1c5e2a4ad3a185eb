/* The accesses of a kernel, in groups that can be checked together. */
#include "rewrite/sites.h"

#include "rewrite/liveness.h"
#include "rewrite/protocol.h"

#include <stdlib.h>

/* In instructions: how far a group reaches, and how far back an address's writer is looked for. */
enum { REACH = 64 };

enum { OFFSET_LIMIT = 1 << 30 };

void sites_begin(struct site_finder *finder, const struct listing *listing, bool has_spare_register)
{
    *finder = (struct site_finder){.listing = listing, .has_spare_register = has_spare_register};
    for (const struct step *step = listing->steps; step < listing->steps + listing->count; step++) {
        unsigned board = 1 << field(step->bits, SETS_AT, 3) & ALL_SCOREBOARDS;
        for (unsigned i = 0; !step->result.uniform && i < listing_result_count(step); i++)
            finder->scoreboards[listing_result(step, i) & RZ] |= board;
    }
}

uint32_t sites_deeds(const struct memory_form *form)
{
    return form->kind == MEMORY_STORE || form->kind == MEMORY_MATRIX_STORE ? COPY_SITE_WRITES
           : form->kind == MEMORY_ATOMIC || form->kind == MEMORY_REDUCTION
               ? COPY_SITE_READS | COPY_SITE_WRITES
               : COPY_SITE_READS;
}

static bool writes(const struct step *step, unsigned number)
{
    unsigned count = step->result.uniform ? 0 : step->result.registers;
    return number - step->first_result < count ||
           (step->operation == CODE_LOAD_WIDEST && number - listing_result(step, count) < count);
}

static unsigned scoreboards_of(const struct site_finder *finder, uint32_t index, unsigned number)
{
    const struct step *steps = finder->listing->steps;
    for (uint32_t at = index; at > 0 && index - at < REACH && !steps[at].is_target; at--) {
        if (writes(&steps[at - 1], number) &&
            field(steps[at - 1].bits, SETS_AT, 3) == NO_SCOREBOARD)
            return 0;
        if (writes(&steps[at - 1], number))
            break;
    }
    return finder->scoreboards[number];
}

static bool read_site(struct site_finder *finder, uint32_t index, struct site *site)
{
    enum {
        FILLS_AT = 82,
        MULTICAST_INTEGERS = 0x1a4,
        MULTICAST_FLOATS,
        ASYNC_STORE = 0x177,
        ASYNC_REDUCTION
    };
    const struct listing *listing = finder->listing;
    const struct step *step = &listing->steps[index];
    const struct memory_form *form = family_memory_form(listing->family, step->operation);
    if (listing->family->id >= HOPPER &&
        (step->operation == MULTICAST_INTEGERS || step->operation == MULTICAST_FLOATS))
        finder->gap = "it loads from several devices at once";
    if (listing->family->id == BLACKWELL_10 &&
        (step->operation == ASYNC_STORE || step->operation == ASYNC_REDUCTION))
        finder->gap = "it makes asynchronous stores to global memory";
    if (!form || !may_be_global(form->space))
        return false;
    struct sass_access access;
    bool decoded = instruction_access(listing_instruction(listing, step), &access);
    bool is_copy = form->kind == MEMORY_ASYNC_COPY;
    *site = (struct site){
        .index = index,
        .base = access.base,
        .offset = access.offset,
        .bytes =
            step->used_bytes && step->used_bytes < access.size ? step->used_bytes : access.size,
        .alignment = access.size - 1,
        .fills = is_copy && field(step->bits, FILLS_AT, 1),
        .is_copy = is_copy,
        .deeds = sites_deeds(form),
        .conditions = step->reads,
        .guard = field(step->bits, GUARD_AT, 4),
        .source = is_copy ? field(step->bits, PREDICATE_AT, 4) : PT,
    };
    if (site->guard == (NOT | PT) || site->source == (NOT | PT))
        return false;
    if (!decoded || !access.wide || access.base % 2 || access.base >= RZ - 1 || !step->movable ||
        step->reads == ALL_PREDICATES || llabs(access.offset) > OFFSET_LIMIT) {
        finder->gap = finder->gap ?: "one of its accesses has a form that is not checked";
        return false;
    }
    site->waits = scoreboards_of(finder, index, site->base) |
                  scoreboards_of(finder, index, site->base + 1) |
                  liveness_scoreboards_of(step, step->reads);
    return true;
}

static bool is_final(const struct listing *listing, uint32_t head, const struct site *site)
{
    const struct step *own = &listing->steps[site->index];
    unsigned waits = field(own->bits, WAITS_AT, SCOREBOARDS);
    for (const struct step *step = &listing->steps[head]; step < own; step++) {
        if (writes(step, site->base) || writes(step, site->base + 1) || step->writes & own->reads)
            return false;
        waits |= step->operation == CODE_AWAIT_COUNT ? ALL_SCOREBOARDS
                                                     : field(step->bits, WAITS_AT, SCOREBOARDS);
    }
    return !(waits & site->waits);
}

/* One predicate has to serve a group's check, so only its first site can have two conditions. If
 * that predicate is borrowed, it must be none of the conditions, and wait in a spare register. */
static bool can_join(const struct site_finder *finder, const struct group *group,
                     const struct site *site)
{
    const struct site *first = group->sites;
    const struct step *head = &finder->listing->steps[first->index];
    bool has_predicate = liveness_spare_predicates(head, first->waits) ||
                         (finder->has_spare_register &&
                          (first->conditions | site->conditions | head->writes) != ALL_PREDICATES);
    return group->count < GROUP_LIMIT && (site->guard == PT || site->source == PT) &&
           has_predicate && is_final(finder->listing, first->index, site);
}

bool sites_next_group(struct site_finder *finder, struct group *group)
{
    const struct listing *listing = finder->listing;
    struct site *first = group->sites, site;
    while (finder->next < listing->count && !read_site(finder, finder->next, first))
        finder->next++;
    if (finder->next++ >= listing->count)
        return false;
    const struct step *head = &listing->steps[first->index];
    first->waits &= field(head->bits, WAITS_AT, SCOREBOARDS);
    group->count = 1;
    for (uint32_t at = finder->next; at < listing->count && at - first->index < REACH; at++) {
        if (listing->steps[at].is_target || !listing->steps[at].movable ||
            listing->steps[at].lingers)
            break;
        if (!read_site(finder, at, &site))
            continue;
        if (!can_join(finder, group, &site))
            break;
        site.waits = 0;
        first->conditions |= site.conditions;
        group->sites[group->count++] = site;
        finder->next = at + 1;
    }
    return true;
}
