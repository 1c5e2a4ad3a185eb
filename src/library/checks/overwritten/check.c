/* Graphs that share a pool lay their temporaries over each other's tensors. A live tensor is lost
 * when another graph's replay does that, until it is written again.
 *
 * An argument proves no access. So for work that can only read a lost tensor, its lost part is
 * marked as freed, and the checks of each access do the rest. Other work is taken to write it. */
#include "checks/check.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "checks/checked/roles.h"
#include "checks/overwritten/effects.h"
#include "heap/marks.h"

enum { MARK_LIMIT = 16 }; /* for one launch */

static bool any_lost;

/* Those that this thread's launch has marked. It holds them. */
static THREAD_LOCAL struct marked {
    struct allocation *tensor;
    struct mark mark;
} marked[MARK_LIMIT];
static THREAD_LOCAL unsigned marked_count;

static bool is_lost(const struct allocation *buffer)
{
    return buffer && buffer->pooled.loss.end && is_live_captured(buffer);
}

static void renew(struct allocation *tensor)
{
    tensor->pooled.loss.begin = tensor->pooled.loss.end = 0;
}

/* Whose kernel it is shows only while its caller can be seen. */
static void note_node(struct work *work)
{
    if (settings.thorough && pooled_any() && roles_can_study(work->context->device))
        copy_for(work->call, work->kernel, work->context, false);
}

static bool may_write(const struct operation *launch, const struct allocation *tensor,
                      struct context *context)
{
    for (uint32_t i = 0; launch->kernel && i < launch->buffer_count; i++) {
        if (launch->buffers[i] == tensor)
            return roles_of(launch, roles_copy(launch, context, true)).writes & roles_bit(i);
    }
    return false;
}

/* One that has the program's own marks is left to those. */
static void mark(struct allocation *tensor)
{
    struct pooled_loss loss = tensor->pooled.loss;
    if (!is_lost(tensor) || !loss.made_at || marked_count == MARK_LIMIT ||
        (tensor->marks && tensor->marks->count))
        return;
    allocation_hold(tensor);
    marked[marked_count] = (struct marked){tensor, {loss.begin, loss.end, loss.made_at}};
    marks_set(tensor, marked[marked_count++].mark, true);
}

static void lift_marks(__attribute__((unused)) struct work *work)
{
    while (marked_count) {
        struct marked last = marked[--marked_count];
        marks_set(last.tensor, last.mark, false);
        allocation_drop(last.tensor);
    }
}

static void before_launch(struct work *work)
{
    const struct operation *launch = work->operation;
    for (uint32_t i = 0; any_lost && i < launch->buffer_count; i++) {
        if (is_lost(launch->buffers[i]))
            (may_write(launch, launch->buffers[i], work->context) ? renew
                                                                  : mark)(launch->buffers[i]);
    }
}

/* Other threads run while a copy is made, so the effects are asked for again each time. */
static void before_graph(struct work *work)
{
    struct replay *replay = work->replay;
    lift_marks(work); /* of a graph that was refused */
    const struct pool_effects *effects = any_lost ? effects_of(replay) : NULL;
    for (size_t i = 0; effects && i < effects->count; i++) {
        struct allocation *tensor = effects->list[i].tensor;
        if (effects->list[i].kind != EFFECT_USES || !is_lost(tensor))
            continue;
        bool written = replay->lost;
        for (uint32_t k = 0; !written && k < replay->node_count; k++)
            written = may_write(&replay->nodes[k].launch, tensor, work->context);
        (written ? renew : mark)(tensor);
        effects = effects_of(replay);
    }
}

static void after_graph(struct work *work)
{
    const struct pool_effects *effects =
        pooled_captured_version() ? effects_of(work->replay) : NULL;
    for (size_t i = 0; effects && i < effects->count; i++) {
        const struct effect *effect = &effects->list[i];
        if (effect->kind == EFFECT_RENEWS) {
            renew(effect->tensor);
        } else if (effect->kind == EFFECT_OVERWRITES && !work->replay->lost) {
            effect->tensor->pooled.loss = effect->loss;
            effect->tensor->pooled.loss.replayed_at = work->stack;
            any_lost = true;
        }
    }
}

static void before_transfer(struct work *work)
{
    if (!any_lost || !stream_takes_work(work->stream))
        return;
    struct span source = work->sides[0], target = work->sides[1];
    struct allocation *from = source.length ? heap_find_innermost(source.address) : NULL;
    if (is_lost(from) && allocation_contains(from, source.address + source.length - 1)) {
        mark(from);
        misuse_check_marks(work->api, source);
        lift_marks(work);
    }
    struct allocation *to = target.length ? heap_find_innermost(target.address) : NULL;
    if (is_lost(to))
        renew(to);
}

const struct check overwritten_check = {
    .steps = {{ON(NODE), BEFORE, note_node},
              {ON(GRAPH), BEFORE, before_graph},
              {ON(TRANSFER), BEFORE, before_transfer},
              {ON(LAUNCH), DESCRIBED, before_launch},
              {ON(GRAPH), QUEUED, after_graph},
              {ON(LAUNCH) | ON(GRAPH), DONE, lift_marks}},
};
