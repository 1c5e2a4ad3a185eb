/* Tensors that lie in one of PyTorch's private pools. */
#include "heap/pooled.h"

#include "base/fatal.h"
#include "heap/heap.h"
#include "heap/private/block.h"
#include "record/journal.h"

#include <stdlib.h>
#include <utlist.h>

static uint32_t current_round = 1;
static _Atomic bool any;

/* Those with a canary that lasts for this round only. The list holds them. */
static struct short_canary {
    struct allocation *tensor;
    struct short_canary *next;
} * short_canaries;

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

bool pooled_round_has_canaries(void)
{
    return short_canaries != NULL;
}

/* A check that is still to run in another stream may find the graph's data in the red zone. */
static void give_up_canary(struct allocation *tensor, const struct stream *stream)
{
    struct block *block = tensor->block;
    tensor->muted |= !fence_set_precedes(&block->checks, stream);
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
            give_up_canary(entry->tensor, stream);
        allocation_drop(entry->tensor);
        free(entry);
    }
}

const struct allocation *pooled_bounds_of_copy(const struct allocation *innermost, uint64_t address,
                                               uint64_t length)
{
    const struct allocation *segment =
        innermost && innermost->facts.is_pooled ? heap_find(address) : NULL;
    if (!segment)
        return innermost;
    bool over = innermost->pooled.round && innermost->pooled.round != current_round;
    bool whole = address == segment->facts.address && length == segment->facts.size;
    return over || whole ? segment : innermost;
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
