/* Looks back through the operation log for what may have written a launch's buffers.
 *
 * Only the gpuguard program reads a kernel's types, and so knows which of them took a buffer as
 * const. So a search passes on several kernels for each buffer, and the program chooses. */
#include "evidence/uses.h"

#include "base/platform.h"
#include "evidence/visible.h"
#include "model/order.h"

#include <string.h>

enum { BUFFER_LIMIT = 32, KERNEL_LIMIT = 16, PARAMETER_LIMIT = 64 };

/* The search for one buffer. */
struct trail {
    const struct allocation *buffer;
    uint64_t seen[KERNEL_LIMIT]; /* each kernel so far, mixed with its parameters for the buffer */
    uint32_t seen_count;
    bool ended;
};

struct search {
    const struct operation *launch;
    struct trail trails[BUFFER_LIMIT];
    uint32_t trail_count, open;
    uses_receiver *receive;
    void *data;
};

static void end_trail(struct search *search, struct trail *trail)
{
    trail->ended = true;
    search->open--;
}

static enum use_order order_of(const struct operation *earlier, const struct operation *launch)
{
    const struct stream *stream = launch->fence.stream;
    /* Two nodes of one graph launch, or two streams that have had the same struct. */
    if (earlier == launch ||
        (earlier->fence.stream == stream && earlier->stream_id != launch->stream_id))
        return USE_ORDER_UNKNOWN;
    if (earlier->fence.stream == stream)
        return USE_ORDERED;
    /* The clocks are today's. They only ever gain order, so what they lack was never there. */
    if (!order_precedes((struct order_point){earlier->fence.stream, earlier->serial}, stream))
        return USE_UNORDERED;
    return order_changed_since(launch->serial) ? USE_ORDER_UNKNOWN : USE_ORDERED;
}

static void find_parameters(struct record_use *use, const struct operation *work,
                            const struct allocation *buffer)
{
    bool in_struct = false, alone = false, beyond_limit = false;
    for (uint32_t i = 0; i < work->kernel->parameter_count; i++) {
        struct record_parameter place = work->kernel->parameters[i];
        uint64_t end = least((uint64_t)place.offset + place.size, work->argument_bytes), word;
        for (uint64_t at = round_up(place.offset, 8); at + sizeof word <= end; at += sizeof word) {
            memcpy(&word, work->arguments + at, sizeof word);
            if (word - buffer->facts.territory >= buffer->facts.territory_size)
                continue;
            *(place.size > sizeof word ? &in_struct : &alone) = true;
            beyond_limit |= i >= PARAMETER_LIMIT;
            use->parameters = beyond_limit ? 0 : use->parameters | UINT64_C(1) << i;
        }
    }
    use->in_struct = in_struct && !alone;
}

static bool is_new_kernel(struct trail *trail, uint64_t key)
{
    for (uint32_t i = 0; i < trail->seen_count; i++) {
        if (trail->seen[i] == key)
            return false;
    }
    trail->seen[trail->seen_count++] = key;
    return true;
}

static bool transfer_writes(const struct operation *work, const struct replay_node *node,
                            const struct allocation *buffer)
{
    if (!node)
        return work->sides[1].length && allocation_contains(buffer, work->sides[1].address);
    bool writes = false;
    for (size_t i = 0; i < LENGTH(node->spans); i++) {
        writes |= node->spans[i].length && node->spans[i].access == ACCESS_WRITE &&
                  allocation_contains(buffer, node->spans[i].address);
    }
    return writes;
}

/* `node` is NULL, or one of those that `operation` launched. */
static void follow(struct search *search, struct trail *trail, const struct operation *operation,
                   const struct replay_node *node)
{
    const struct operation *work = node ? &node->launch : operation;
    struct record_use use = {.allocation = trail->buffer->facts.id,
                             .stack = work->stack ? work->stack : operation->stack};
    if (work->kernel) {
        use.kind = USE_PASSED;
        find_parameters(&use, work, trail->buffer);
        if (!is_new_kernel(trail, hash_mix(work->kernel->hash, use.parameters)))
            return;
    } else if (transfer_writes(work, node, trail->buffer)) {
        use.kind = USE_WRITTEN;
        use.source = (uint8_t)sample_compare(node ? node->source : NULL);
    } else {
        return;
    }
    use.order = (uint8_t)order_of(operation, search->launch);
    search->receive(search->data, &use, operation->api, work->kernel ? work->kernel->name : NULL);
    if (use.kind != USE_PASSED || trail->seen_count == KERNEL_LIMIT)
        end_trail(search, trail);
}

static void visit(struct search *search, const struct operation *operation,
                  const struct replay_node *node)
{
    const struct operation *work = node ? &node->launch : operation;
    for (uint32_t i = 0; i < search->trail_count; i++) {
        struct trail *trail = &search->trails[i];
        if (trail->ended)
            continue;
        /* An older operation's pointer to this record is to the buffer that had it before. */
        if (operation->id < trail->buffer->facts.born + (operation->kind <= OPERATION_GRAPH_LAUNCH))
            end_trail(search, trail);
        else if (operation_mentions(work, trail->buffer))
            follow(search, trail, operation, node);
    }
}

static void visit_nodes(struct search *search, const struct operation *launch,
                        const struct replay *replay, uint32_t count, uint64_t *steps)
{
    for (; count && search->open && *steps; --*steps)
        visit(search, launch, &replay->nodes[--count]);
}

/* The search has come to this operation, so a younger buffer has had no other use. */
static void pass_allocations(struct search *search, uint64_t serial)
{
    for (struct trail *trail = search->trails; trail < search->trails + search->trail_count;
         trail++) {
        const struct record_allocation *facts = &trail->buffer->facts;
        if (trail->ended || trail->buffer->serial <= serial)
            continue;
        struct record_use use = {
            .allocation = facts->id, .stack = facts->stack, .kind = USE_ALLOCATED};
        search->receive(search->data, &use, NULL, NULL);
        end_trail(search, trail);
    }
}

static void visit_log(struct search *search, uint64_t *steps)
{
    static uint64_t searches;
    searches++;
    uint64_t oldest = log_oldest_complete();
    for (const struct operation *operation = search->launch; search->open && *steps;) {
        --*steps;
        operation = log_before(operation->serial);
        pass_allocations(search, most(operation ? operation->serial : 0, oldest - 1));
        if (!operation)
            return;
        struct replay *replay = operation->replay ? replay_find(operation->replay) : NULL;
        if (operation->serial < oldest || (operation->replay && !replay))
            return;
        if (operation->kind <= OPERATION_GRAPH_LAUNCH && !operation->fence.stream)
            continue;
        if (!replay) {
            visit(search, operation, NULL);
        } else if (replay->searched != searches) {
            /* Its older launches have nothing to add. */
            replay->searched = searches;
            visit_nodes(search, operation, replay, replay->node_count, steps);
        }
    }
}

/* The host writes pinned and managed memory unseen, as another process does shared buffers. */
static bool can_be_traced(const struct allocation *buffer, const struct operation *launch)
{
    return buffer->facts.born < launch->id && !visible_buffer(buffer);
}

void uses_find(struct uses_launch which, uint64_t *steps, uses_receiver *receive, void *data)
{
    const struct operation *launch = log_launch(which.id);
    const struct replay *replay = launch && launch->replay ? replay_find(launch->replay) : NULL;
    if (!launch || !launch->fence.stream || (launch->replay && !replay))
        return;
    const struct operation *work = replay ? &replay->nodes[which.node].launch : launch;
    struct search search = {.launch = launch, .receive = receive, .data = data};
    for (uint32_t i = 0; i < work->buffer_count && search.trail_count < BUFFER_LIMIT; i++) {
        if (can_be_traced(work->buffers[i], launch))
            search.trails[search.trail_count++].buffer = work->buffers[i];
    }
    search.open = search.trail_count;
    if (replay)
        visit_nodes(&search, launch, replay, which.node, steps);
    visit_log(&search, steps);
}
