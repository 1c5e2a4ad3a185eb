/* The buffers that are declared inside others, and the rounds of those in a graph's pool. */
#include "heap/nested.h"

#include "base/fatal.h"
#include "heap/annotated.h"
#include "heap/bounds.h"
#include "heap/canaries.h"
#include "heap/private/loose_ends.h"
#include "heap/private/supply.h"
#include "heap/red_zone.h"

#include <stdlib.h>
#include <utlist.h>

#define ROUND_PIECE (64 * KIB)

static uint32_t current_round = 1;
static uint64_t captured_version;
static bool any_pooled;
static struct block *short_lived; /* whose canaries last for this round only */

static void give_up_canary(struct allocation *buffer)
{
    struct block *block = buffer->block;
    loose_ends_add(buffer);
    if (block->prev)
        DL_DELETE(short_lived, block); /* NOLINT(clang-analyzer-core.NullDereference): as above */
    block->prev = NULL;
    block_unpoison(block, buffer->slot);
    block_cancel_arming(block);
    block->layout.back = 0;
}

static void forget(struct slot *slot, const struct stream *stream, uint32_t stack)
{
    struct allocation *buffer = slot->allocation;
    struct red_zone_users users = red_zone_users(buffer);
    red_zone_revoke(&users, stream);
    give_up_canary(buffer);
    captured_version += buffer->pooled.captured;
    buffer->pooled.is_freed = true;
    buffer->pooled.is_temporary = buffer->pooled.captured && buffer->pooled.round == current_round;
    /* A graph may go on using a pooled tensor's memory, and has the right to. */
    if (buffer->facts.is_pooled)
        allocation_withdraw(buffer);
    else
        allocation_mark_freed(buffer, ALLOCATION_FREED, stack);
    supply_destroy(buffer->block);
    ranges_remove(RANGES_DECLARED, slot);
}

static void forget_all(uint64_t address, uint64_t size, uint32_t stack)
{
    struct slot *slot;
    while ((slot = ranges_overlapping(RANGES_DECLARED, address, size)))
        forget(slot, NULL, stack);
}

/* A segment's tensors are counted in the coverage in its place, and it can be several mappings.
 * Returns whether any of those under the tensor has served a capture. */
static bool mark_segments(const struct slot *tensor, bool captured)
{
    bool shared = false;
    struct allocation *segment;
    for (uint64_t at = tensor->start;
         at < slot_end(tensor) && (segment = heap_find(at)) && allocation_contains(segment, at);
         at = segment->facts.address + segment->facts.size) {
        if (!segment->pooled.is_segment)
            allocation_uncount(segment);
        segment->pooled.is_segment = true;
        shared |= segment->pooled.serves_graphs |= captured;
    }
    return shared;
}

static void make_pooled(struct allocation *tensor, const struct declaration *wanted, bool captured)
{
    any_pooled = true;
    captured_version += captured;
    tensor->facts.is_pooled = true;
    tensor->tensor.stream = wanted->stream;
    tensor->pooled =
        (struct pooled_facts){.round = mark_segments(tensor->slot, captured) ? current_round : 0,
                              .red_zone = (uint16_t)least(wanted->red_zone, CANARY_WIDTH),
                              .captured = captured};
    if (tensor->pooled.round && !captured)
        DL_APPEND(short_lived, tensor->block);
}

static void add(const struct declaration *wanted, struct allocation *outer, bool usable,
                bool captured)
{
    struct layout layout = {.bytes = wanted->size + wanted->red_zone, .size = wanted->size};
    if (usable && outer->device == wanted->stream->context->device)
        layout.back = (uint16_t)least(wanted->red_zone, CANARY_WIDTH);
    bool has_canary = layout.back || (captured && wanted->red_zone);
    struct slot *slot = slot_create(wanted->address, layout.bytes, wanted->address, layout.bytes);
    ranges_insert(RANGES_DECLARED, slot);
    outer->has_declarations = true;
    struct block *block = block_new(BLOCK_DECLARED, outer->device);
    red_zone_reinstate(block->pattern, wanted->stream->context);
    block->inner = wanted->address;
    block->freed = captured ? (struct fence){0} : fence_next(wanted->stream);
    block_set_layout(block, layout);
    struct allocation *allocation =
        block_occupy(block, slot,
                     (struct record_allocation){
                         .kind = ALLOCATION_DECLARED,
                         .protection = has_canary ? PROTECTION_CANARY : PROTECTION_NONE,
                         .peers = outer->facts.peers,
                         .stack = wanted->stack,
                     });
    if (wanted->is_pooled)
        make_pooled(allocation, wanted, captured);
    /* A kernel that was not waited for may still have a right to those bytes. */
    if (bounds_table && streams_wait_for_host())
        bounds_poison(wanted->address + wanted->size, layout.back, false);
}

/* The red zone is written at once: later, the pool may have given those bytes to someone else. */
const char *declared_add(const struct declaration *declaration)
{
    struct stream *stream = declaration->stream;
    uint64_t address = declaration->address, span = declaration->size + declaration->red_zone;
    if (span < declaration->size)
        return "its size is impossible";
    bool usable = stream_ready(stream);
    bool captured = declaration->is_pooled && !usable && stream_capturing(stream);
    /* A framework knows best which of its tensors are alive. */
    if (declaration->is_pooled)
        forget_all(address, span, declaration->stack);
    if (!heap_holder(address, 1))
        return "it is not inside a live CUDA allocation";
    if (!heap_holder(address, span))
        return "with its red zone it runs past the end of its CUDA allocation";
    if (declared_within(address, span))
        return "with its red zone it overlaps another declared buffer";
    add(declaration, heap_find(address), usable, captured);
    if (usable)
        canaries_arm(stream);
    return NULL;
}

bool declared_release(uint64_t address, struct stream *stream, uint32_t stack)
{
    stream_await_turn(stream);
    struct slot *slot = ranges_starting_at(RANGES_DECLARED, address);
    if (slot)
        red_zone_doubt(slot->allocation, stream);
    if (slot && canaries_may_be_damaged(slot->allocation)) {
        canaries_request(stream, slot->allocation);
        canaries_flush(stream, 0);
        slot = ranges_starting_at(RANGES_DECLARED, address);
    }
    if (slot)
        forget(slot, stream, stack);
    return slot != NULL;
}

void nested_release_within(const struct allocation *outer, uint32_t stack)
{
    forget_all(outer->facts.address, outer->facts.size, stack);
    annotated_remove_pools_within(outer->facts.address, outer->facts.size, stack);
}

struct allocation *declared_within(uint64_t address, uint64_t size)
{
    const struct slot *slot = ranges_overlapping(RANGES_DECLARED, address, size);
    return slot ? slot->allocation : NULL;
}

struct allocation *heap_find_innermost(uint64_t address)
{
    struct allocation *outer = heap_find(address);
    /* A nested buffer can run across several of the program's own mappings. */
    if (!outer || (!outer->has_declarations && outer->facts.kind != ALLOCATION_MAPPING))
        return outer;
    return declared_within(address, 1) ?: annotated_find(address) ?: outer;
}

uint32_t pooled_round(void)
{
    return current_round;
}

bool pooled_round_has_canaries(void)
{
    return short_lived != NULL;
}

/* The program need not order a replay after them, and it may lay its own tensors there. */
static void void_checks_before_replay(const struct stream *stream)
{
    for (const struct loose_end *end = loose_ends_pending(); end; end = end->next) {
        const struct allocation *segment = end->is_pooled ? heap_find(end->address) : NULL;
        if (segment && segment->pooled.serves_graphs)
            red_zone_revoke(&end->users, stream);
    }
}

void pooled_end_round(const struct stream *stream)
{
    current_round = current_round % UINT32_MAX + 1;
    while (short_lived)
        give_up_canary(short_lived->tenant);
    if (stream)
        void_checks_before_replay(stream);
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

uint64_t pooled_captured_version(void)
{
    return captured_version;
}

bool pooled_any(void)
{
    return any_pooled;
}
