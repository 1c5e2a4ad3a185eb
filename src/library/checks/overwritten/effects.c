/* What a graph's replay does to the live tensors that captures have made. */
#include "checks/overwritten/effects.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "heap/nested.h"

#include <stdlib.h>

struct found {
    struct effect *list;
    size_t count;
};

static void add(struct found *found, struct effect effect)
{
    found->list = grow_or_die(found->list, found->count, sizeof effect);
    found->list[found->count++] = effect;
}

/* To each tensor in the effect's range. */
static void add_within(struct found *found, struct effect effect)
{
    struct pooled_loss range = effect.loss;
    struct allocation *tensor =
        range.begin < range.end ? declared_within(range.begin, range.end - range.begin) : NULL;
    if (!tensor)
        return;
    const struct record_allocation *facts = &tensor->facts;
    effect.tensor = tensor;
    effect.loss.begin = most(range.begin, facts->address);
    effect.loss.end = least(range.end, facts->address + facts->size);
    if (is_live_captured(tensor) && effect.loss.begin < effect.loss.end)
        add(found, effect);
    effect.loss = range;
    effect.loss.end = facts->territory;
    add_within(found, effect);
    effect.loss = range;
    effect.loss.begin = facts->territory + facts->territory_size;
    add_within(found, effect);
}

/* Engines keep a graph's results by their addresses alone. So a tensor that outlived its capture
 * may be what the program reads there, whichever tensor has that memory now. */
static void add_node(struct found *found, const struct replay_node *node)
{
    for (uint32_t i = 0; node->launch.kernel && i < node->launch.buffer_count; i++) {
        struct allocation *tensor = node->launch.buffers[i];
        const struct record_allocation *facts = &tensor->facts;
        struct pooled_loss range = {facts->address, facts->address + facts->size, facts->stack, 0};
        if (tensor->pooled.captured && tensor->pooled.round == node->round)
            add_within(found,
                       (struct effect){.kind = tensor->pooled.is_temporary ? EFFECT_OVERWRITES
                                                                           : EFFECT_RENEWS,
                                       .loss = range});
        else if (is_live_captured(tensor))
            add(found, (struct effect){.tensor = tensor, .kind = EFFECT_USES});
    }
    struct span target = node->spans[node->type == CU_GRAPH_NODE_TYPE_MEMCPY];
    add_within(found,
               (struct effect){.kind = EFFECT_RENEWS,
                               .loss = {target.address, target.address + target.length, 0, 0}});
}

/* For each tensor, the effect that holds comes first. */
static int by_tensor_and_weight(const void *left, const void *right)
{
    const struct effect *a = left, *b = right;
    uint64_t sizes[] = {a->loss.end - a->loss.begin, b->loss.end - b->loss.begin};
    return (a->tensor > b->tensor) - (a->tensor < b->tensor)
               ?: (int)b->kind - (int)a->kind ?: (sizes[0] < sizes[1]) - (sizes[0] > sizes[1]);
}

const struct pool_effects *effects_of(struct replay *replay)
{
    if (replay->effects && replay->effects->version == pooled_captured_version() &&
        replay->launches)
        return replay->effects;
    struct found found = {0};
    for (uint32_t i = 0; i < replay->node_count; i++)
        add_node(&found, &replay->nodes[i]);
    if (found.count)
        qsort(found.list, found.count, sizeof *found.list, by_tensor_and_weight);
    free(replay->effects);
    struct pool_effects *effects = replay->effects =
        calloc_or_die(1, sizeof *effects + found.count * sizeof *found.list);
    effects->version = pooled_captured_version();
    for (size_t i = 0; i < found.count; i++) {
        if (!i || found.list[i].tensor != found.list[i - 1].tensor)
            effects->list[effects->count++] = found.list[i];
    }
    free(found.list);
    return effects;
}
