// Two launches of one graph never overlap, even in two streams and with a change in between.
// variant node_updated:
// variant graph_updated:
// variant buffer_freed:
#include "graph.h"

__global__ void exclusive(volatile int *inside, int *overlaps, int *)
{
    *overlaps += *inside;
    *inside = 1;
    device_pause(300);
    *inside = 0;
}

static void run(bool)
{
    int *inside, *overlaps, *unused;
    cudaStream_t first = new_stream(), second = new_stream(), third = new_stream();
    CHECK(cudaMalloc(&inside, 4));
    CHECK(cudaMalloc(&overlaps, 4));
    CHECK(cudaMallocAsync(&unused, 4, third));
    CHECK(cudaMemset(inside, 0, 4));
    CHECK(cudaMemset(overlaps, 0, 4));
    CHECK(cudaDeviceSynchronize());

    cudaGraph_t graph;
    cudaGraphNode_t node;
    void *arguments[] = {&inside, &overlaps, &unused};
    cudaKernelNodeParams shape = one_thread(KERNEL(exclusive), arguments);
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &shape));
    cudaGraphExec_t executable = instantiate(graph);

    CHECK(cudaGraphLaunch(executable, first));
    usleep(50000);
    cudaGraphExecUpdateResultInfo outcome;
    if (variant("node_updated"))
        CHECK(cudaGraphExecKernelNodeSetParams(executable, node, &shape));
    if (variant("graph_updated"))
        CHECK(cudaGraphExecUpdate(executable, graph, &outcome));
    if (variant("buffer_freed"))
        CHECK(cudaFreeAsync(unused, third));
    CHECK(cudaGraphLaunch(executable, second));
    EXPECT(fetch(overlaps) == 0);
}
