// A graph with a disabled node gets no checks between its nodes, so its own executable runs.
// expect: kind=out-of-bounds access=write kernel=poke argument=0 size=1000 offset=1000
// expect: note='between their nodes'
#include "graph.h"

static void run(bool bug)
{
    int *values;
    long index = bug ? 250 : 249;
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    int milliseconds = 1;
    void *poking[] = {&values, &index}, *waiting[] = {&milliseconds};
    cudaKernelNodeParams guilty = one_thread(KERNEL(poke), poking);
    cudaKernelNodeParams idle = one_thread(KERNEL(dawdle), waiting);
    cudaGraph_t graph;
    cudaGraphNode_t nodes[2];
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphAddKernelNode(&nodes[0], graph, nullptr, 0, &idle));
    CHECK(cudaGraphAddKernelNode(&nodes[1], graph, &nodes[0], 1, &guilty));
    cudaGraphExec_t executable = instantiate(graph);
    CHECK(cuGraphNodeSetEnabled(executable, nodes[0], 0));
    CHECK(cudaGraphLaunch(executable, 0));
    EXPECT(fetch(values + 249) == 1 || bug);
}
