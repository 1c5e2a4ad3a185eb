/* A block is the memory behind one buffer, with its canaries. */
#include "heap/private/block.h"

#include "base/slab.h"
#include "base/state.h"
#include "heap/bounds.h"
#include "model/busy.h"
#include "record/journal.h"

#include <utlist.h>

/* So many tenants of one size in a row show that a block's size has stopped changing. */
enum { SETTLED_AFTER = 32 };

static struct block *unarmed[DEVICE_LIMIT], *overdue[DEVICE_LIMIT];

struct block *block_new(enum block_kind kind, struct device *device)
{
    static uint32_t pattern;
    struct block *block = slab_take(sizeof *block);
    block->kind = kind;
    block->device = device;
    block->pattern = pattern = (pattern + 1) % CANARY_PATTERNS;
    return block;
}

void block_delete(struct block *block)
{
    slab_give(block, sizeof *block);
}

struct block *block_first_unarmed(const struct device *device)
{
    return unarmed[device->ordinal];
}

void block_cancel_arming(struct block *block)
{
    if (block->unarmed_prev)
        DL_DELETE2(unarmed[block->device->ordinal], block, unarmed_prev, unarmed_next);
    block->unarmed_prev = NULL;
}

void block_request_arming(struct block *block)
{
    block_cancel_arming(block);
    if (layout_has_canaries(&block->layout))
        DL_PREPEND2(unarmed[block->device->ordinal], block, unarmed_prev, unarmed_next);
}

void block_renumber_arming(struct block *block)
{
    static uint32_t number;
    block->arming_number = number = number % UINT32_MAX + 1;
}

void block_rearm(struct block *block)
{
    block_renumber_arming(block);
    block->armed = false;
    block->arming = (struct fence_set){0};
    block_request_arming(block);
}

void block_evict(struct block *block)
{
    if (block->tenant) {
        block->tenant->block = NULL;
        allocation_drop(block->tenant);
    }
    block->tenant = NULL;
    block->due_on = NULL;
}

void block_set_layout(struct block *block, struct layout layout)
{
    block_evict(block);
    block->used_after_free = false;
    if (block->layout.size == layout.size)
        block->varies -= block->varies > 0;
    else if (block->layout.size)
        block->varies = SETTLED_AFTER;
    bool same = layout_same_place(&block->painted, &layout);
    bool covered = same || layout_covers(&block->painted, &layout);
    block->layout = block->painted = layout;
    if (!same && !block->armed)
        block_renumber_arming(block);
    if (covered)
        return;
    block->clean = state.clock;
    block_rearm(block);
}

void block_unpoison(const struct block *block, const struct slot *slot)
{
    /* A cell can have had any layout before. The other kinds have only ever had this one. */
    if (block->kind == BLOCK_DECLARED)
        bounds_poison(slot->base + block->layout.size, block->layout.back, false);
    else if (!block_has_views(block))
        bounds_poison(slot->base, slot->bytes, false);
}

static uint64_t address_in(const struct block *block, const struct slot *slot)
{
    return slot->base + (block->kind == BLOCK_SHARED ? block->place : 0) + block->layout.offset;
}

void block_set_bounds(const struct block *block, const struct slot *slot)
{
    const struct layout *layout = &block->layout;
    uint64_t begin = address_in(block, slot);
    uint64_t slack = block->kind == BLOCK_DECLARED ? 0 : settings.slack;
    if (block_has_views(block)) {
        bounds_allow(slot->start, slot->span, begin, begin + layout->size + slack);
        return;
    }
    block_unpoison(block, slot);
    bounds_poison(begin - layout->front, layout->front, true);
    bounds_poison(begin + layout->size + slack, layout->back - least(layout->back, slack), true);
}

struct allocation *block_occupy(struct block *block, struct slot *slot,
                                struct record_allocation facts)
{
    facts.address = address_in(block, slot);
    facts.size = block->layout.size;
    block_evict(block);
    block->tenant = slot_occupy(slot, block->device, facts);
    block->tenant->block = block;
    block->tenant->pattern = block->pattern + 1;
    allocation_hold(block->tenant);
    if (bounds_table)
        block_set_bounds(block, slot);
    return block->tenant;
}

bool block_vacated_for(const struct block *block, const struct stream *stream)
{
    return (stream && block->freed.stream == stream) ||
           busy_free_passed(block->freed, block->free_serial);
}

struct block *block_first_overdue(const struct device *device)
{
    return overdue[device->ordinal];
}

void block_set_overdue(struct block *block)
{
    if (block->owes_check && !block->overdue_prev)
        DL_APPEND2(overdue[block->device->ordinal], block, overdue_prev, overdue_next);
}

void block_set_checked(struct block *block)
{
    if (block->owes_check && block->overdue_prev) {
        DL_DELETE2(overdue[block->device->ordinal], block, overdue_prev, overdue_next);
        block->overdue_prev = NULL;
    }
    block->owes_check = false;
}
