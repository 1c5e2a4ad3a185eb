/* Tensors that lie in one of PyTorch's private pools. */
#include "heap/pooled.h"

#include "base/fatal.h"
#include "heap/canaries.h"
#include "heap/heap.h"
#include "heap/private/block.h"
#include "record/journal.h"

#include <stdlib.h>
#include <utlist.h>

#define ROUND_PIECE (64 * KIB)

static uint32_t current_round = 1;
static _Atomic bool any;

/* Those with a canary that lasts for this round only. The list holds them. */
static struct short_canary {
    struct allocation *tensor;
    struct short_canary *next;
} * short_canaries;

/* Red zones that have been left with checks still queued, oldest first. The program need not order
 * a replay after those, and it may lay its own tensors there. */
static struct loose_end {
    uint64_t address;
    struct canary_users users;
    struct loose_end *prev, *next;
} * loose_ends;

/* Its tensors are counted in the coverage in its place. */
static void make_segment(struct allocation *segment)
{
    if (segment->pooled.is_segment)
        return;
    segment->pooled.is_segment = true;
    allocation_uncount(segment);
}

/* A segment that PyTorch or a pluggable allocator has mapped itself can be several mappings.
 * Returns whether any of those under the tensor has served a capture. */
static bool mark_segments(const struct allocation *tensor, bool captured)
{
    bool shared = false;
    uint64_t end = tensor->facts.territory + tensor->facts.territory_size;
    struct allocation *segment;
    for (uint64_t at = tensor->facts.address;
         at < end && (segment = heap_find(at)) && allocation_contains(segment, at);
         at = segment->facts.address + segment->facts.size) {
        make_segment(segment);
        shared |= segment->pooled.serves_graphs |= captured;
    }
    return shared;
}

/* A long warm-up frees many, which need not be held until the round ends. */
static void drop_freed(void)
{
    for (struct short_canary *entry; (entry = short_canaries) && !entry->tensor->slot;) {
        short_canaries = entry->next;
        allocation_drop(entry->tensor);
        free(entry);
    }
}

void pooled_adopt(struct allocation *tensor, uint64_t red_zone, bool captured)
{
    any = true;
    tensor->facts.is_pooled = true;
    tensor->pooled.captured = captured;
    tensor->pooled.red_zone = (uint16_t)least(red_zone, CANARY_WIDTH);
    if (!mark_segments(tensor, captured))
        return;
    tensor->pooled.round = current_round;
    if (captured)
        return;
    drop_freed();
    struct short_canary *entry = calloc_or_die(1, sizeof *entry);
    allocation_hold(entry->tensor = tensor);
    LL_PREPEND(short_canaries, entry);
}

uint32_t pooled_round(void)
{
    return current_round;
}

bool pooled_round_has_canaries(void)
{
    return short_canaries != NULL;
}

static bool drop_if_over(struct loose_end *end)
{
    if (!fence_set_precedes(&end->users.launches, NULL))
        return false;
    DL_DELETE(loose_ends, end); /* NOLINT(clang-analyzer-core.NullDereference): it is on the list */
    free(end);
    return true;
}

void pooled_leave_red_zone(const struct allocation *tensor)
{
    while (loose_ends && drop_if_over(loose_ends))
        continue;
    const struct block *block = tensor->block;
    if (!block->layout.back || fence_set_precedes(&block->checks, NULL))
        return;
    struct loose_end *end = calloc_or_die(1, sizeof *end);
    *end = (struct loose_end){.address = tensor->facts.address, .users = canaries_users(tensor)};
    DL_APPEND(loose_ends, end);
}

static void revoke_loose_ends(const struct stream *stream)
{
    struct loose_end *end, *next;
    DL_FOREACH_SAFE (loose_ends, end, next) {
        const struct allocation *segment = drop_if_over(end) ? NULL : heap_find(end->address);
        if (segment && segment->pooled.serves_graphs)
            canaries_revoke(&end->users, stream);
    }
}

static void give_up_canary(struct allocation *tensor)
{
    struct block *block = tensor->block;
    pooled_leave_red_zone(tensor);
    block_unpoison(block, tensor->slot);
    block_cancel_arming(block);
    block->layout.back = 0;
}

void pooled_end_round(const struct stream *stream)
{
    current_round = current_round % UINT32_MAX + 1;
    for (struct short_canary *entry; (entry = short_canaries);) {
        short_canaries = entry->next;
        if (entry->tensor->slot)
            give_up_canary(entry->tensor);
        allocation_drop(entry->tensor);
        free(entry);
    }
    if (stream)
        revoke_loose_ends(stream);
}

/* A program puts a segment away whole, or in equal pieces and a rest. Only a round length tells
 * such a piece from an overrun. */
static bool is_piece_of(const struct allocation *segment, uint64_t address, uint64_t length)
{
    uint64_t offset = address - segment->facts.address;
    return offset + length == segment->facts.size ||
           (length && length % ROUND_PIECE == 0 && offset % length == 0);
}

const struct allocation *pooled_bounds_of_copy(const struct allocation *innermost, uint64_t address,
                                               uint64_t length)
{
    const struct allocation *segment =
        innermost && innermost->facts.is_pooled ? heap_find(address) : NULL;
    if (!segment)
        return innermost;
    bool over = innermost->pooled.round && innermost->pooled.round != current_round;
    bool leaves = !allocation_contains(innermost, address + length - 1);
    return over || (leaves && is_piece_of(segment, address, length)) ? segment : innermost;
}

bool pooled_task_in_graph(const struct allocation *tensor, uint32_t round, struct canary_task *task)
{
    if (!tensor->pooled.captured || tensor->pooled.round != round || !tensor->pooled.red_zone)
        return false;
    *task = (struct canary_task){.address = tensor->facts.address,
                                 .size = tensor->facts.size,
                                 .pattern = tensor->facts.id % CANARY_PATTERNS,
                                 .owner = (uintptr_t)tensor,
                                 .back = tensor->pooled.red_zone};
    return true;
}

struct pooled_list *pooled_list_create(struct allocation *const *buffers, uint32_t count)
{
    struct pooled_list *list = calloc_or_die(1, sizeof *list + count * sizeof(struct allocation *));
    list->holds = 1;
    list->round = current_round;
    for (uint32_t i = 0; i < count; i++) {
        if (buffers[i]->facts.is_pooled)
            allocation_hold(list->tensors[list->count++] = buffers[i]);
    }
    return list;
}

void pooled_list_hold(struct pooled_list *list)
{
    if (list)
        list->holds++;
}

void pooled_list_drop(struct pooled_list *list)
{
    if (!list || --list->holds)
        return;
    for (uint32_t i = 0; i < list->count; i++)
        allocation_drop(list->tensors[i]);
    free(list);
}

struct allocation *pooled_list_find(const struct pooled_list *list, uint64_t address)
{
    for (uint32_t i = 0; i < list->count; i++) {
        const struct record_allocation *facts = &list->tensors[i]->facts;
        if (address - facts->territory < facts->territory_size)
            return list->tensors[i];
    }
    struct allocation *today = heap_find_innermost(address);
    return today && today->facts.is_pooled ? heap_find(address) : today;
}

bool pooled_any(void)
{
    return any;
}
