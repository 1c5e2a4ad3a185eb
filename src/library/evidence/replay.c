/* An executable graph as evidence: its nodes, their order and their arguments. */
#include "evidence/replay.h"

#include "base/fatal.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum { RETIRED_LIMIT = 16 };

static struct replay *current, *retired;
static size_t retired_count;

void replay_register(struct replay *replay)
{
    static uint64_t serials;
    replay->serial = ++serials;
    DL_APPEND(current, replay);
}

struct replay *replay_find(uint64_t serial)
{
    struct replay *replay;
    DL_SEARCH_SCALAR(current, replay, serial, serial);
    if (!replay)
        DL_SEARCH_SCALAR(retired, replay, serial, serial);
    return replay;
}

static void drop_buffers(const struct operation *launch)
{
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        allocation_drop_for_graph(launch->buffers[i]);
}

void replay_set_launch(struct replay_node *node, const struct operation *description)
{
    struct operation *launch = &node->launch, before = *launch;
    *launch = *description;
    kernel_hold(launch->kernel);
    kernel_drop(before.kernel);
    launch->views = views_copy(description->views, description->view_count);
    launch->arguments = calloc_or_die(launch->argument_bytes, 1);
    launch->buffers = calloc_or_die(launch->buffer_count, sizeof *launch->buffers);
    if (launch->argument_bytes)
        memcpy(launch->arguments, description->arguments, launch->argument_bytes);
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        struct allocation *allocation = description->buffers[i];
        while (allocation->earlier && allocation->facts.id > node->newest_id)
            allocation = allocation->earlier;
        allocation_hold_for_graph(launch->buffers[i] = allocation);
    }
    drop_buffers(&before);
    free(before.views);
    free(before.arguments);
    free(before.buffers);
}

void replay_retire(struct replay *replay)
{
    for (uint32_t i = 0; i < replay->node_count; i++)
        drop_buffers(&replay->nodes[i].launch);
    DL_DELETE(current, replay);
    DL_APPEND(retired, replay);
    if (++retired_count <= RETIRED_LIMIT)
        return;

    struct replay *oldest = retired;
    DL_DELETE(retired, oldest);
    retired_count--;
    for (uint32_t i = 0; i < oldest->node_count; i++) {
        kernel_drop(oldest->nodes[i].launch.kernel);
        free(oldest->nodes[i].launch.views);
        free(oldest->nodes[i].launch.arguments);
        free(oldest->nodes[i].launch.buffers);
        free(oldest->nodes[i].after);
        sample_drop(oldest->nodes[i].source);
    }
    free(oldest->effects);
    free(oldest->nodes);
    free(oldest);
}

bool *replay_running_nodes(const struct replay *replay, const struct operation *launch,
                           const uint32_t *counters)
{
    bool *running = calloc_or_die(replay->node_count, sizeof *running);
    bool *done = calloc_or_die(replay->node_count, sizeof *done);
    for (uint32_t i = 0; i < replay->node_count; i++) {
        const struct replay_node *node = &replay->nodes[i];
        bool ready = node->outer == REPLAY_TOP || running[node->outer];
        for (uint32_t k = 0; k < node->after_count; k++)
            ready &= done[node->after[k]];
        if (!launch->round || !counters) {
            running[i] = true;
            continue;
        }
        uint32_t count =
            __atomic_load_n(&counters[(launch->counters + i) % CANARY_COUNTERS], __ATOMIC_RELAXED);
        done[i] = replay_node_is_checked(node) ? count >= launch->round : ready;
        running[i] = ready && !done[i];
    }
    free(done);
    return running;
}

/* A chain has each node after the one before it. */
static bool is_chained(const struct replay *replay, uint32_t place)
{
    const struct replay_node *node = &replay->nodes[place];
    bool is = !place || node->outer == place - 1;
    for (uint32_t i = 0; i < node->after_count; i++)
        is |= node->after[i] == place - 1;
    return is;
}

bool replay_has_overlaps(const struct replay *replay)
{
    bool has = false;
    for (uint32_t i = 0; i < replay->node_count; i++)
        has |= replay->nodes[i].ahead || !is_chained(replay, i);
    return has;
}
