// A kernel that sets a graph's condition, and the kernel in the body, use their stacks.
// expect: on=gpu modes=thorough
#include "graphs/graph.h"

__device__ int through_stack(int value)
{
    volatile int slots[8];
    for (int i = 0; i < 8; i++)
        slots[i] = value + i;
    return slots[value % 8];
}

__global__ void decide(cudaGraphConditionalHandle condition, int *result)
{
    cudaGraphSetConditional(condition, through_stack(*result + 1));
}

__global__ void body(int *result)
{
    *result = through_stack(*result + 2);
}

static void run(bool)
{
    int *result;
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMemset(result, 0, sizeof *result));
    cudaGraph_t graph;
    cudaGraphNode_t first, node;
    cudaGraphNodeParams branch = {cudaGraphNodeTypeConditional};
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphConditionalHandleCreate(&branch.conditional.handle, graph));
    branch.conditional.type = cudaGraphCondTypeIf;
    branch.conditional.size = 1;

    void *arguments[] = {&branch.conditional.handle, &result};
    cudaKernelNodeParams shape = one_thread(KERNEL(decide), arguments);
    CHECK(cudaGraphAddKernelNode(&first, graph, nullptr, 0, &shape));
    CHECK(cudaGraphAddNode(&node, graph, &first, nullptr, 1, &branch));
    shape.func = KERNEL(body);
    shape.kernelParams = arguments + 1;
    CHECK(cudaGraphAddKernelNode(&node, branch.conditional.phGraph_out[0], nullptr, 0, &shape));
    CHECK(cudaGraphLaunch(instantiate(graph), 0));
    EXPECT(fetch(result) == 4);
}
