/* Keeps the buffers that are made or freed inside a graph for as long as the graph can run. */
#include "heap/graph_owner.h"

#include "base/fatal.h"
#include "heap/canaries.h"
#include "heap/private/block.h"
#include "record/journal.h"

#include <stdlib.h>
#include <utlist.h>

struct kept {
    struct allocation *allocation;
    const struct stream *stream;
    struct kept *next;
};

struct graph_owner {
    CUgraph graph;
    _Atomic bool gone;
    uint64_t first_id; /* older allocations were not made in this graph */
    struct kept *buffers;
    struct kept *reusable;
    struct graph_owner *next;
};

static struct graph_owner *graph_owners;

/* Runs on a thread of the driver's, which may make no driver call. */
static void CUDA_CB mark_gone(void *owner)
{
    ((struct graph_owner *)owner)->gone = true;
}

static struct graph_owner *find(CUgraph graph)
{
    struct graph_owner *owner = graph_owners;
    while (owner && (owner->graph != graph || owner->gone))
        owner = owner->next;
    return owner;
}

struct graph_owner *graph_owner_of(CUgraph graph)
{
    state_lock();
    struct graph_owner *owner = find(graph);
    state_unlock();
    if (owner)
        return owner;

    owner = calloc_or_die(1, sizeof *owner);
    CUuserObject object;
    if (driver.cuUserObjectCreate(&object, owner, mark_gone, 1,
                                  CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) != CUDA_SUCCESS) {
        free(owner);
        return NULL;
    }
    bool retained = !driver.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
    state_lock();
    owner->graph = retained ? graph : NULL;
    owner->first_id = allocation_newest_id() + 1;
    LL_PREPEND(graph_owners, owner);
    state_unlock();
    return retained ? owner : NULL;
}

void graph_owner_graph_destroyed(CUgraph graph)
{
    state_lock();
    struct graph_owner *owner = find(graph);
    if (owner)
        owner->graph = NULL;
    state_unlock();
}

static void push(struct kept **list, struct allocation *allocation, const struct stream *stream)
{
    struct kept *kept = calloc_or_die(1, sizeof *kept);
    kept->allocation = allocation;
    kept->stream = stream;
    LL_PREPEND(*list, kept);
}

void graph_owner_add(struct graph_owner *owner, struct allocation *allocation)
{
    allocation->graph_owners++;
    push(&owner->buffers, allocation, NULL);
}

void graph_owner_give_up(struct allocation *allocation, struct fence after, uint32_t stack)
{
    allocation->given_up = true;
    allocation->slot->freed = after;
    allocation->given_up_at = stack;
}

void graph_owner_free(struct graph_owner *owner, struct allocation *allocation,
                      const struct stream *stream, uint32_t stack)
{
    state_lock();
    bool made_here = allocation->facts.id >= owner->first_id && allocation->graph_owners == 1 &&
                     allocation->facts.kind == ALLOCATION_GRAPH;
    if (made_here && stream && !allocation->given_up)
        push(&owner->reusable, allocation, stream);
    graph_owner_add(owner, allocation);
    graph_owner_give_up(allocation, (struct fence){0}, stack);
    state_unlock();
}

/* The earlier allocation stays live, for the nodes that were captured while it was. The block and
 * its accounts pass to the new one. */
struct allocation *graph_owner_reuse(const struct heap_request *request)
{
    for (struct kept **link = &request->owner->reusable; *link; link = &(*link)->next) {
        struct kept *kept = *link;
        struct allocation *earlier = kept->allocation;
        if (kept->stream != request->stream || earlier->facts.size != request->size ||
            earlier->pool != request->pool)
            continue;
        *link = kept->next;
        free(kept);
        struct record_allocation facts = earlier->facts;
        facts.stack = request->stack;
        struct allocation *allocation = block_occupy(earlier->block, earlier->slot, facts);
        allocation->pool = earlier->pool;
        allocation->context = earlier->context;
        allocation->earlier = earlier;
        earlier->context = NULL;
        allocation_hold_for_graph(earlier);
        earlier->later = allocation;
        return allocation;
    }
    return NULL;
}

static void let_go(struct allocation *allocation)
{
    if (allocation->earlier) {
        allocation->earlier->later = NULL;
        allocation_drop_for_graph(allocation->earlier);
        allocation->earlier = NULL;
    }
    bool reset = allocation->context && allocation->context->ended;
    if (--allocation->graph_owners > 0 || !(allocation->given_up || reset))
        return;
    enum allocation_state how = allocation->given_up ? ALLOCATION_FREED : ALLOCATION_RESET;
    if (!allocation->slot) {
        allocation_mark_freed(allocation, how, allocation->given_up_at);
        return;
    }
    if (!reset && block_is_ours(allocation->block))
        canaries_request_last(NULL, allocation);
    heap_free(allocation, allocation->slot->freed, how, allocation->given_up_at);
}

void graph_owner_collect(void)
{
    struct kept *kept, *next;
    for (struct graph_owner **link = &graph_owners, *owner; (owner = *link);) {
        if (!owner->gone) {
            link = &owner->next;
            continue;
        }
        *link = owner->next;
        LL_FOREACH_SAFE (owner->buffers, kept, next) {
            let_go(kept->allocation);
            free(kept);
        }
        LL_FOREACH_SAFE (owner->reusable, kept, next) {
            free(kept);
        }
        free(owner);
    }
}
