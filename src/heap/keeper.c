/* Keeps the buffers that are made or freed inside a graph for as long as the graph can run. */
#include "heap/keeper.h"

#include "heap/canaries.h"
#include "journal/journal.h"

#include <stdlib.h>
#include <utlist.h>

struct kept {
    struct allocation *allocation;
    const struct lane *lane;
    struct kept *next;
};

struct keeper {
    CUgraph graph;
    _Atomic bool gone;
    uint64_t first_id; /* older allocations were not made in this graph */
    struct kept *buffers;
    struct kept *reusable;
    struct keeper *next;
};

static struct keeper *keepers;

/* Runs on a thread of the driver's, which may make no driver call. */
static void CUDA_CB mark_gone(void *keeper)
{
    ((struct keeper *)keeper)->gone = true;
}

static struct keeper *find(CUgraph graph)
{
    struct keeper *keeper = keepers;
    while (keeper && (keeper->graph != graph || keeper->gone))
        keeper = keeper->next;
    return keeper;
}

struct keeper *keeper_of(CUgraph graph)
{
    state_lock();
    struct keeper *keeper = find(graph);
    state_unlock();
    if (keeper)
        return keeper;

    keeper = journal_calloc(1, sizeof *keeper);
    CUuserObject object;
    if (driver.cuUserObjectCreate(&object, keeper, mark_gone, 1,
                                  CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) != CUDA_SUCCESS) {
        free(keeper);
        return NULL;
    }
    bool retained = !driver.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
    state_lock();
    keeper->graph = retained ? graph : NULL;
    keeper->first_id = shadow_newest_id() + 1;
    LL_PREPEND(keepers, keeper);
    state_unlock();
    return retained ? keeper : NULL;
}

void keeper_graph_destroyed(CUgraph graph)
{
    state_lock();
    struct keeper *keeper = find(graph);
    if (keeper)
        keeper->graph = NULL;
    state_unlock();
}

static void push(struct kept **list, struct allocation *allocation, const struct lane *lane)
{
    struct kept *kept = journal_calloc(1, sizeof *kept);
    kept->allocation = allocation;
    kept->lane = lane;
    LL_PREPEND(*list, kept);
}

void keeper_add(struct keeper *keeper, struct allocation *allocation)
{
    allocation->keepers++;
    push(&keeper->buffers, allocation, NULL);
}

void keeper_give_up(struct allocation *allocation, struct fence after, uint32_t stack)
{
    allocation->given_up = true;
    allocation->slot->freed = after;
    allocation->given_up_at = stack;
}

void keeper_free(struct keeper *keeper, struct allocation *allocation, const struct lane *lane,
                 uint32_t stack)
{
    state_lock();
    bool made_here = allocation->facts.id >= keeper->first_id && allocation->keepers == 1 &&
                     allocation->facts.kind == ALLOCATION_GRAPH;
    if (made_here && lane && !allocation->given_up)
        push(&keeper->reusable, allocation, lane);
    keeper_add(keeper, allocation);
    keeper_give_up(allocation, (struct fence){0}, stack);
    state_unlock();
}

/* The earlier allocation stays live, for the nodes that were captured while it was. The block and
 * its accounts pass to the new one. */
struct allocation *keeper_reuse(const struct heap_request *request)
{
    for (struct kept **link = &request->keeper->reusable; *link; link = &(*link)->next) {
        struct kept *kept = *link;
        struct allocation *earlier = kept->allocation;
        if (kept->lane != request->lane || earlier->facts.size != request->size ||
            earlier->pool != request->pool)
            continue;
        *link = kept->next;
        free(kept);
        struct record_allocation facts = earlier->facts;
        facts.stack = request->stack;
        struct allocation *allocation = heap_occupy(earlier->block, earlier->slot, facts);
        allocation->pool = earlier->pool;
        allocation->context = earlier->context;
        allocation->earlier = earlier;
        earlier->context = NULL;
        shadow_hold(earlier);
        earlier->later = allocation;
        return allocation;
    }
    return NULL;
}

static void let_go(struct allocation *allocation)
{
    if (allocation->earlier) {
        allocation->earlier->later = NULL;
        shadow_drop(allocation->earlier);
        allocation->earlier = NULL;
    }
    bool reset = allocation->context && allocation->context->ended;
    if (--allocation->keepers > 0 || !(allocation->given_up || reset))
        return;
    enum allocation_state how = allocation->given_up ? ALLOCATION_FREED : ALLOCATION_RESET;
    if (!allocation->slot) {
        shadow_mark_freed(allocation, how, allocation->given_up_at);
        return;
    }
    if (!reset && allocation->block && allocation->block->kind <= BLOCK_PACKED)
        canaries_request_last(NULL, allocation);
    heap_free(allocation, allocation->slot->freed, how, allocation->given_up_at);
}

void keeper_collect(void)
{
    struct kept *kept, *next;
    for (struct keeper **link = &keepers, *keeper; (keeper = *link);) {
        if (!keeper->gone) {
            link = &keeper->next;
            continue;
        }
        *link = keeper->next;
        LL_FOREACH_SAFE (keeper->buffers, kept, next) {
            let_go(kept->allocation);
            free(kept);
        }
        LL_FOREACH_SAFE (keeper->reusable, kept, next) {
            free(kept);
        }
        free(keeper);
    }
}
