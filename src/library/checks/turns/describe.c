/* What the patches are told of one launch or node. */
#include "checks/turns/describe.h"

#include "heap/zones.h"
#include "record/journal.h"
#include "turn.h"

static bool starts_view(const struct operation *launch, uint64_t address)
{
    bool starts = false;
    for (uint32_t i = 0; i < launch->view_count; i++)
        starts |= launch->views[i].bounds.begin == address;
    return starts;
}

/* Any other pointer into it may be used anywhere. */
static bool has_only_views(const struct operation *launch, const struct allocation *storage)
{
    for (uint32_t at = 0; at + sizeof(uint64_t) <= launch->argument_bytes; at += sizeof(uint64_t)) {
        uint64_t word = operation_word(launch, at);
        if (allocation_contains(storage, word) && !starts_view(launch, word))
            return false;
    }
    return true;
}

static struct access_bounds range_of(const struct allocation *buffer)
{
    return (struct access_bounds){buffer->facts.address,
                                  buffer->facts.address + buffer->facts.size};
}

bool describe_views(struct access_turn *turn, const struct operation *launch)
{
    for (const struct view *view = launch->views; view < launch->views + launch->view_count;
         view++) {
        const struct allocation *storage =
            zones_owner(launch->buffers, launch->buffer_count, view->bounds.begin);
        if (!storage || !has_only_views(launch, storage))
            continue;
        turn->views[turn->view_count] = view->bounds;
        turn->storages[turn->view_count++] = range_of(storage);
    }
    return turn->view_count;
}

void describe_tensors(struct access_turn *turn, const struct operation *node)
{
    for (uint32_t i = 0; settings.checks & CHECK_STREAMS && i < node->buffer_count; i++) {
        if (node->buffers[i]->facts.is_pooled && turn->tensor_count < ACCESS_TURN_TENSORS)
            turn->tensors[turn->tensor_count++] = range_of(node->buffers[i]);
    }
}

/* Nodes that can wait for something may be waiting for each other. */
bool describe_needs_turns(const struct replay *replay)
{
    bool needs = settings.checks & CHECK_STREAMS && replay_has_overlaps(replay);
    uint64_t mentions = 0;
    for (uint32_t i = 0; i < replay->node_count; i++) {
        const struct replay_node *node = &replay->nodes[i];
        needs |= node->launch.view_count;
        mentions += node->launch.buffer_count;
    }
    bool can = !replay->may_block && mentions <= TURN_FOOTPRINTS / 2;
    if (needs && !can)
        journal_note("Some graphs were checked as a whole, without their views and the races "
                     "between their nodes: "
                     "they are too large, or can wait for the host or other ranks.");
    return needs && can;
}
