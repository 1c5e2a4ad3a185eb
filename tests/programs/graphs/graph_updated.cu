// A correct graph is replayed, and then updated so that its second node writes too far.
// expect: kind=out-of-bounds access=write kernel=poke argument=0 node=2
// variant node: size=1024 offset=1024 error=700
// variant node_slack: size=1000 offset=1000
// variant whole: size=1024 offset=1024 error=700
#include "graph.h"

static void run(bool bug)
{
    int *values, count = 1;
    long index = 1;
    CHECK(cudaMalloc(&values, graph_buffer_size())); // @alloc
    CHECK(cudaMemset(values, 0, graph_buffer_size()));
    void *counting[] = {&values, &count}, *poking[] = {&values, &index};
    cudaKernelNodeParams counter = one_thread(KERNEL(increment), counting);
    cudaKernelNodeParams poker = one_thread(KERNEL(poke), poking);
    cudaGraph_t graph;
    cudaGraphNode_t first, second;
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphAddKernelNode(&first, graph, nullptr, 0, &counter));
    CHECK(cudaGraphAddKernelNode(&second, graph, &first, 1, &poker));
    cudaGraphExec_t executable = instantiate(graph);
    CHECK(cudaGraphLaunch(executable, 0));
    EXPECT(fetch(values + 1) == 1);

    index = graph_index(bug);
    if (variant("whole")) {
        cudaGraphExecUpdateResultInfo outcome;
        CHECK(cudaGraphKernelNodeSetParams(second, &poker)); // @capture:whole
        CHECK(cudaGraphExecUpdate(executable, graph, &outcome));
    } else {
        CHECK(cudaGraphExecKernelNodeSetParams(executable, second, &poker)); // @capture
    }
    CHECK(cudaGraphLaunch(executable, 0)); // @launch
    EXPECT(fetch(values) == 2);
    EXPECT(bug || fetch(values + index) == 1);
}
