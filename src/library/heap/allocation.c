/* The record of one buffer, live or freed. */
#include "heap/allocation.h"

#include "base/platform.h"
#include "base/slab.h"
#include "base/state.h"
#include "heap/marks.h"
#include "record/journal.h"

#include <stdlib.h>
#include <utlist.h>

enum { REMEMBERED = 1 << 14 };

static struct allocation *remembered, *last_remembered; /* oldest first */
static size_t remembered_count;
static uint64_t newest_id, graph_frees;

static struct live_list {
    struct allocation *first, *turn;
    uint64_t count;
} lists[DEVICE_LIMIT];

static struct allocation *new_record(void)
{
    if (remembered_count < REMEMBERED)
        return slab_take(sizeof(struct allocation));
    struct allocation *oldest = remembered;
    prefetch(oldest->next, sizeof *oldest);
    remembered = oldest->next;
    remembered_count--;
    if (oldest->name || oldest->history || oldest->marks || oldest->layout ||
        oldest->values.taint) {
        marks_destroy(oldest->marks);
        free(oldest->name);
        free(oldest->history);
        free(oldest->layout);
        free(oldest->values.taint);
    }
    return oldest;
}

static void count_in_coverage(struct allocation *allocation, uint64_t change)
{
    const struct record_allocation *facts = &allocation->facts;
    if (facts->kind == ALLOCATION_IMPORTED || facts->kind == ALLOCATION_VARIABLE)
        return;
    if (facts->protection == PROTECTION_GUARD)
        journal_header->guarded += change;
    else if (facts->protection == PROTECTION_CANARY)
        journal_header->canary_only += change;
    else
        journal_header->unguarded += change;
    allocation->is_covered = change == 1 && facts->protection == PROTECTION_CANARY;
    journal_header->covered += allocation->is_covered;
}

struct allocation *allocation_create(struct device *device, struct record_allocation facts)
{
    state_assert_locked();
    struct allocation *allocation = new_record();
    facts.id = ++newest_id;
    facts.born = state.clock;
    facts.device = facts.kind == ALLOCATION_PINNED ? -1 : device->ordinal;
    *allocation = (struct allocation){.facts = facts, .device = device, .holds = 1};
    struct live_list *list = &lists[device->ordinal];
    DL_APPEND(list->first, allocation);
    list->count++;
    count_in_coverage(allocation, 1);
    return allocation;
}

void allocation_uncover(struct allocation *allocation)
{
    journal_header->covered -= allocation->is_covered;
    allocation->is_covered = false;
}

void allocation_uncount(struct allocation *allocation)
{
    allocation_uncover(allocation);
    count_in_coverage(allocation, UINT64_MAX);
}

void allocation_withdraw(struct allocation *allocation)
{
    state_assert_locked();
    struct live_list *list = &lists[allocation->device->ordinal];
    if (list->turn == allocation)
        list->turn = allocation->next;
    DL_DELETE(list->first, allocation);
    list->count--;
    if (allocation->marks)
        marks_withdraw(allocation->marks);
    allocation_drop(allocation);
}

void allocation_mark_freed(struct allocation *allocation, enum allocation_state how, uint32_t stack)
{
    graph_frees += allocation->graph_holds > 0;
    allocation->facts.state = (uint8_t)how;
    allocation->facts.free_stack = stack;
    allocation->facts.died = state.clock;
    allocation_withdraw(allocation);
}

void allocation_hold(struct allocation *allocation)
{
    allocation->holds++;
}

void allocation_drop(struct allocation *allocation)
{
    if (--allocation->holds)
        return;
    allocation->next = NULL;
    *(remembered_count++ ? &last_remembered->next : &remembered) = allocation;
    last_remembered = allocation;
}

void allocation_hold_for_graph(struct allocation *allocation)
{
    allocation->graph_holds++;
    allocation_hold(allocation);
}

void allocation_drop_for_graph(struct allocation *allocation)
{
    allocation->graph_holds--;
    allocation_drop(allocation);
}

uint64_t allocation_graph_frees(void)
{
    return graph_frees;
}

uint64_t allocation_newest_id(void)
{
    return newest_id;
}

uint64_t allocation_skip_id(void)
{
    return ++newest_id;
}

struct allocation *allocation_list(const struct device *device)
{
    return lists[device->ordinal].first;
}

uint64_t allocation_count(const struct device *device)
{
    return lists[device->ordinal].count;
}

struct record_allocation *allocation_snapshot(size_t *count)
{
    *count = 0;
    for (size_t i = 0; i < DEVICE_LIMIT; i++)
        *count += lists[i].count;
    struct record_allocation *all = calloc(*count + 1, sizeof *all), *next = all;
    for (size_t i = 0; all && i < DEVICE_LIMIT; i++) {
        for (const struct allocation *each = lists[i].first; each; each = each->next)
            *next++ = each->facts;
    }
    return all;
}

struct allocation *allocation_next_in_turn(const struct device *device)
{
    struct live_list *list = &lists[device->ordinal];
    struct allocation *allocation = list->turn ? list->turn : list->first;
    list->turn = allocation->next;
    return allocation;
}

struct allocation *allocation_recall(uint64_t address)
{
    struct allocation *allocation, *latest = NULL;
    LL_FOREACH (remembered, allocation) {
        if (address - allocation->facts.territory < allocation->facts.territory_size)
            latest = allocation;
    }
    return latest;
}
