/* Carries out one piece of work on a stream's worker thread. */
#include "sim.h"

#include <unistd.h>

void work_copy(struct work *to, const struct work *from)
{
    *to = *from;
    if (from->type == CU_GRAPH_NODE_TYPE_GRAPH)
        to->graph = graph_clone(from->graph);
}

void work_clear(struct work *work)
{
    if (work->type == CU_GRAPH_NODE_TYPE_GRAPH)
        graph_free(work->graph);
}

static bool value_arrived(const struct value_work *wait)
{
    uint64_t value = wait->width == 4
                         ? __atomic_load_n((uint32_t *)wait->address, __ATOMIC_ACQUIRE)
                         : __atomic_load_n((uint64_t *)wait->address, __ATOMIC_ACQUIRE);
    switch (wait->flags & 3) {
    case CU_STREAM_WAIT_VALUE_GEQ:
        return value >= wait->value;
    case CU_STREAM_WAIT_VALUE_EQ:
        return value == wait->value;
    case CU_STREAM_WAIT_VALUE_AND:
        return value & wait->value;
    default:
        return ~(value | wait->value) << (64 - 8 * wait->width);
    }
}

static void run_value(const struct work *work)
{
    const struct value_work *value = &work->value;
    if (value->wait) {
        while (!value_arrived(value))
            usleep(100);
    } else if (value->width == 4) {
        __atomic_store_n((uint32_t *)value->address, (uint32_t)value->value, __ATOMIC_RELEASE);
    } else {
        __atomic_store_n((uint64_t *)value->address, value->value, __ATOMIC_RELEASE);
    }
}

static void run_host(const struct host_work *host, CUresult error)
{
    sim_unlock();
    if (host->callback)
        host->callback(host->stream, error, host->data);
    else if (!error)
        host->function(host->data);
    sim_lock();
}

static void run_on_device(CUcontext context, void (*body)(const struct work *),
                          const struct work *work)
{
    if (context_error(context))
        return;
    execute_claim_segfaults();
    sim_unlock();
    execute_guarded(context, body, work);
    sim_lock();
}

/* Branches run one after another. The graph is this launch's own copy. */
static void run_node(CUcontext context, CUgraphNode node)
{
    if (node->visited)
        return;
    node->visited = true;
    for (size_t i = 0; i < node->dependencies.count; i++)
        run_node(context, node->dependencies.nodes[i]);
    if (!node->disabled)
        work_run(context, &node->work);
}

void work_run(CUcontext context, struct work *work)
{
    switch (work->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        run_on_device(context, execute_kernel, work);
        break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        run_on_device(context, copy_run, work);
        break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
        run_on_device(context, fill_run, work);
        break;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        run_on_device(context, run_value, work);
        break;
    case CU_GRAPH_NODE_TYPE_HOST:
        run_host(&work->host, context_error(context));
        break;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
        point_wait(work->awaited);
        break;
    case CU_GRAPH_NODE_TYPE_GRAPH:
        for (size_t i = 0; i < work->graph->nodes.count; i++)
            run_node(context, work->graph->nodes.nodes[i]);
        break;
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
        if (region_find(work->freed))
            memory_release(region_find(work->freed));
        break;
    default:
        break;
    }
}
