/* Rules of executable graphs. */
#include "rules.h"

static CUgraphNode counter;

/* The kernel `hold`, and then `counter`, which adds to the first mark. */
static CUgraph new_graph(void)
{
    CUstream stream = new_stream(0);
    CUgraph graph;
    CUgraphNode first;
    CUDA_KERNEL_NODE_PARAMS count = count_node(MARK(0));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(launch_hold(stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphGetNodes(graph, &first, &(size_t){1}));
    OK(cuGraphAddKernelNode(&counter, graph, &first, 1, &count));
    return graph;
}

static CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec executable;
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphUpload(executable, NULL));
    OK(cuCtxSynchronize());
    return executable;
}

static void launch_alone(CUgraphExec executable)
{
    OK(cuGraphLaunch(executable, new_stream(CU_STREAM_NON_BLOCKING)));
}

static void finish(uint32_t first_mark, uint32_t second_mark)
{
    open_gate();
    OK(cuCtxSynchronize());
    EQUAL(board->marks[0], first_mark);
    EQUAL(board->marks[1], second_mark);
}

RULE(launches_of_one_executable_never_overlap)
{
    CUgraphExec executable = instantiate(new_graph());
    launch_alone(executable);
    launch_alone(executable);
    EQUAL(reaches(&board->held, 1), true);
    EQUAL(stays_below(&board->held, 2), true);
    finish(2, 0);
}

RULE(two_executables_of_one_graph_can_overlap)
{
    CUgraph graph = new_graph();
    CUgraphExec first = instantiate(graph), second = instantiate(graph);
    launch_alone(first);
    launch_alone(second);
    EQUAL(reaches(&board->held, 2), true);
    finish(2, 0);
}

RULE(a_node_update_is_for_later_launches_and_keeps_their_order)
{
    CUgraphExec executable = instantiate(new_graph());
    CUDA_KERNEL_NODE_PARAMS count = count_node(MARK(1));
    launch_alone(executable);
    OK(cuGraphExecKernelNodeSetParams(executable, counter, &count));
    launch_alone(executable);
    EQUAL(reaches(&board->held, 1), true);
    EQUAL(stays_below(&board->held, 2), true);
    finish(1, 1);
}

RULE(a_whole_update_is_for_later_launches_and_keeps_their_order)
{
    CUgraph graph = new_graph();
    CUgraphExec executable = instantiate(graph);
    CUgraphExecUpdateResultInfo outcome;
    CUgraphNode extra;
    CUDA_KERNEL_NODE_PARAMS count = count_node(MARK(1));
    launch_alone(executable);
    OK(cuGraphKernelNodeSetParams(counter, &count));
    OK(cuGraphExecUpdate(executable, graph, &outcome));
    launch_alone(executable);
    EQUAL(reaches(&board->held, 1), true);
    EQUAL(stays_below(&board->held, 2), true);
    finish(1, 1);

    OK(cuGraphAddKernelNode(&extra, graph, &counter, 1, &count));
    FAILS(cuGraphExecUpdate(executable, graph, &outcome), GRAPH_EXEC_UPDATE_FAILURE);
    EQUAL(outcome.result, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
}

RULE(an_executable_ignores_changes_to_its_graph)
{
    CUgraphExec executable = instantiate(new_graph());
    CUDA_KERNEL_NODE_PARAMS count = count_node(MARK(1));
    OK(cuGraphKernelNodeSetParams(counter, &count));
    launch_alone(executable);
    finish(1, 0);
}

RULE(a_disabled_node_stays_so_through_an_update)
{
    CUgraph graph = new_graph();
    CUgraphExec executable = instantiate(graph);
    CUgraphExecUpdateResultInfo outcome;
    OK(cuGraphNodeSetEnabled(executable, counter, 0));
    OK(cuGraphExecUpdate(executable, graph, &outcome));
    launch_alone(executable);
    finish(0, 0);
    EQUAL(board->held, 1);
}

RULE(user_objects_live_until_the_last_launch_ends)
{
    CUgraph graph = new_graph();
    const _Atomic uint32_t *destroyed = attach_object(graph);
    CUgraphExec executable = instantiate(graph);
    OK(cuGraphDestroy(graph));
    EQUAL(stays_below(destroyed, 1), true);
    launch_alone(executable);
    OK(cuGraphExecDestroy(executable));
    EQUAL(stays_below(destroyed, 1), true);
    finish(1, 0);
    EQUAL(reaches(destroyed, 1), true);
}

RULE(a_graph_with_memory_nodes_cannot_be_cloned)
{
    CUstream stream = new_stream(0);
    CUdeviceptr buffer;
    CUgraph graph, clone;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemAllocAsync(&buffer, 4, stream));
    OK(cuMemFreeAsync(buffer, stream));
    OK(cuStreamEndCapture(stream, &graph));
    FAILS(cuGraphClone(&clone, graph), NOT_SUPPORTED);
}

RULE(a_graph_launch_cannot_be_captured)
{
    CUgraphExec executable = instantiate(new_graph());
    CUstream stream = new_stream(0);
    CUgraph graph;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FAILS(cuGraphLaunch(executable, stream), STREAM_CAPTURE_UNSUPPORTED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
}
