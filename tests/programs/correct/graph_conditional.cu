// The body of a conditional node is built by hand, from a module whose other kernels have run.
// expect: on=gpu note=conditional
#include "kernels.h"

static void run(bool)
{
#ifdef __CUDACC__
    int *values, count = 100;
    CHECK(cudaMalloc(&values, count * sizeof *values));
    LAUNCH(fill, 1, count, 0, values, count);

    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphNodeParams branch = {cudaGraphNodeTypeConditional};
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphConditionalHandleCreate(&branch.conditional.handle, graph, 1,
                                           cudaGraphCondAssignDefault));
    branch.conditional.type = cudaGraphCondTypeIf;
    branch.conditional.size = 1;
    CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &branch));

    void *arguments[] = {&values, &count};
    cudaKernelNodeParams body = {KERNEL(increment), 1, (unsigned)count, 0, arguments};
    CHECK(cudaGraphAddKernelNode(&node, branch.conditional.phGraph_out[0], nullptr, 0, &body));
    cudaGraphExec_t executable;
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    CHECK(cudaGraphLaunch(executable, 0));
    EXPECT(fetch(values + 99) == 100);
#endif
}
