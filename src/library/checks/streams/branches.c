/* Compares the nodes of one graph with each other: those that no path of edges orders, and a kernel
 * that starts early with the one ahead of it. */
#include "checks/streams/branches.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "checks/streams/race.h"

#include <stdlib.h>

enum { RACE_LIMIT = 8 }; /* of one replay */

struct node_touch {
    uint64_t begin; /* as in a footprint, less FOOTPRINT_EARLY */
    uint32_t node;
    bool is_early;
    const struct allocation *buffer;
    const struct access_footprint *footprint;
};

struct comparison {
    const struct work *work;
    const struct replay *replay;
    struct node_touch *touches;
    size_t count;
    uint64_t *before; /* for each node, a bit for each that is over when it starts */
    size_t words;     /* of one node's bits */
};

/* One more than the index of the last node in its child graph, which follow it. */
static uint32_t end_of(const struct replay *replay, uint32_t place)
{
    uint32_t end = place + 1;
    while (end < replay->node_count && replay->nodes[end].outer != REPLAY_TOP &&
           replay->nodes[end].outer >= place)
        end++;
    return end;
}

static void find_order(struct comparison *all)
{
    const struct replay *replay = all->replay;
    all->words = replay->node_count / 64 + 1;
    all->before = calloc_or_die(replay->node_count * all->words, sizeof *all->before);
    for (uint32_t place = 0; place < replay->node_count; place++) {
        const struct replay_node *node = &replay->nodes[place];
        uint64_t *own = all->before + place * all->words;
        for (size_t word = 0; node->outer != REPLAY_TOP && word < all->words; word++)
            own[word] = all->before[node->outer * all->words + word];
        for (const uint32_t *earlier = node->after; earlier < node->after + node->after_count;
             earlier++) {
            for (size_t word = 0; word < all->words; word++)
                own[word] |= all->before[*earlier * all->words + word];
            for (uint32_t inner = *earlier, end = end_of(replay, inner); inner < end; inner++)
                own[inner / 64] |= UINT64_C(1) << inner % 64;
        }
    }
}

static void add(struct comparison *all, struct node_touch touch)
{
    all->touches = grow_or_die(all->touches, all->count, sizeof touch);
    all->touches[all->count++] = touch;
}

/* A pool's tensors have footprints of their own. */
static const struct allocation *buffer_of(const struct replay_node *node, uint64_t begin)
{
    bool is_pooled = begin & FOOTPRINT_POOLED;
    for (uint32_t i = 0; is_pooled && i < node->launch.buffer_count; i++) {
        const struct allocation *tensor = node->launch.buffers[i];
        if (tensor->facts.is_pooled && tensor->facts.address == (begin ^ FOOTPRINT_POOLED))
            return tensor;
    }
    const struct allocation *buffer = is_pooled ? NULL : heap_find(begin);
    return buffer && buffer->facts.address == begin && !buffer->pooled.is_segment ? buffer : NULL;
}

static void add_kernels(struct comparison *all)
{
    const struct turn_results *results = all->work->results;
    for (size_t i = 0; i < least(results->count, TURN_FOOTPRINTS); i++) {
        const struct access_footprint *footprint = &results->footprints[i];
        struct node_touch touch = {footprint->begin & ~FOOTPRINT_EARLY, footprint->node - 1,
                                   footprint->begin & FOOTPRINT_EARLY, .footprint = footprint};
        if (touch.node < all->replay->node_count &&
            (touch.buffer = buffer_of(&all->replay->nodes[touch.node], touch.begin)))
            add(all, touch);
    }
}

static bool is_followed(struct span span)
{
    return span.length && !span.has_gaps;
}

/* Returns their footprints, to free. */
static struct access_footprint *add_transfers(struct comparison *all)
{
    const struct replay *replay = all->replay;
    size_t count = 0;
    for (uint32_t place = 0; place < replay->node_count; place++)
        count +=
            is_followed(replay->nodes[place].spans[0]) + is_followed(replay->nodes[place].spans[1]);
    struct access_footprint *footprints = calloc_or_die(count, sizeof *footprints),
                            *next = footprints;
    for (uint32_t i = 0; i < 2 * replay->node_count; i++) {
        struct span span = replay->nodes[i / 2].spans[i % 2];
        const struct allocation *buffer =
            is_followed(span) ? heap_holder(span.address, span.length) : NULL;
        if (!buffer || buffer->pooled.is_segment)
            continue;
        history_mark_range(
            next->bytes[span.access == ACCESS_WRITE ? FOOTPRINT_WRITTEN : FOOTPRINT_READ],
            span_of(buffer), span.address - buffer->facts.address, span.length);
        add(all, (struct node_touch){buffer->facts.address, i / 2, false, buffer, next++});
    }
    return footprints;
}

static int by_buffer_and_node(const void *left, const void *right)
{
    const struct node_touch *a = left, *b = right;
    return (a->begin > b->begin) - (a->begin < b->begin)
               ?: (a->node > b->node) - (a->node < b->node);
}

static struct past_operation describe(const struct comparison *all, uint32_t place)
{
    struct past_operation operation = history_describe(all->work->operation);
    operation.node = &all->replay->nodes[place];
    operation.stack = operation.node->launch.stack;
    operation.api = operation.node->launch.kernel ? operation.api : replay_node_api(operation.node);
    return operation;
}

/* Returns whether they race. */
static bool compare(const struct comparison *all, const struct node_touch *earlier,
                    const struct node_touch *later)
{
    const struct replay_node *nodes = all->replay->nodes;
    struct clash clash = {0};
    if (earlier->node == later->node || earlier->is_early ||
        span_of(earlier->buffer) != span_of(later->buffer))
        return false;
    if (later->is_early && nodes[later->node].ahead == earlier->node + 1 &&
        nodes[earlier->node].launch.kernel)
        clash = race_clash_with_early(nodes[earlier->node].launch.kernel, earlier->footprint,
                                      later->footprint);
    else if (!later->is_early &&
             !(all->before[later->node * all->words + earlier->node / 64] >> earlier->node % 64 &
               1))
        clash = history_clash(earlier->footprint, later->footprint);
    if (!clash.bytes)
        return false;
    struct race race =
        race_of(describe(all, earlier->node), describe(all, later->node), clash, later->buffer);
    race.flags = later->is_early ? INCIDENT_EARLY : INCIDENT_BRANCHES;
    race_report(&race);
    return true;
}

void branches_compare(const struct work *work)
{
    struct comparison all = {.work = work, .replay = work->replay};
    add_kernels(&all);
    struct access_footprint *footprints = add_transfers(&all);
    find_order(&all);
    if (all.count)
        qsort(all.touches, all.count, sizeof *all.touches, by_buffer_and_node);
    unsigned races = 0;
    for (size_t later = 0; later < all.count && races < RACE_LIMIT; later++) {
        bool found = false;
        for (size_t earlier = later;
             !found && earlier-- > 0 && all.touches[earlier].begin == all.touches[later].begin;)
            found = compare(&all, &all.touches[earlier], &all.touches[later]);
        races += found;
    }
    free(all.before);
    free(all.touches);
    free(footprints);
}
