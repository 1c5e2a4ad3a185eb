// The third of five kernel nodes, added by hand, writes one element too far.
// expect: kind=out-of-bounds access=write kernel=poke argument=0 node=3
// variant fault: size=1024 offset=1024 error=700
// variant slack: size=1000 offset=1000
// variant child: size=1024 offset=1024 error=700
#include "graph.h"

static void run(bool bug)
{
    int *values, count = 1;
    long index = graph_index(bug);
    CHECK(cudaMalloc(&values, graph_buffer_size())); // @alloc
    CHECK(cudaMemset(values, 0, sizeof(int)));
    void *counting[] = {&values, &count}, *poking[] = {&values, &index};
    cudaKernelNodeParams innocent = one_thread(KERNEL(increment), counting);
    cudaKernelNodeParams guilty = one_thread(KERNEL(poke), poking);
    cudaGraph_t graph;
    cudaGraphNode_t nodes[5];
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphAddKernelNode(&nodes[0], graph, nullptr, 0, &innocent));
    CHECK(cudaGraphAddKernelNode(&nodes[1], graph, &nodes[0], 1, &innocent));
    CHECK(cudaGraphAddKernelNode(&nodes[2], graph, &nodes[1], 1, &guilty)); // @capture
    CHECK(cudaGraphAddKernelNode(&nodes[3], graph, &nodes[2], 1, &innocent));
    CHECK(cudaGraphAddKernelNode(&nodes[4], graph, &nodes[3], 1, &innocent));
    if (variant("child")) {
        cudaGraph_t child = graph;
        CHECK(cudaGraphCreate(&graph, 0));
        CHECK(cudaGraphAddChildGraphNode(&nodes[0], graph, nullptr, 0, child));
    }
    cudaGraphExec_t executable = instantiate(graph);
    CHECK(cudaGraphLaunch(executable, 0)); // @launch
    EXPECT(fetch(values) == 4);
}
