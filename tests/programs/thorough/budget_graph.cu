// A graph would keep its patches for good, so under a budget it has only guard pages and canaries.
// expect: kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 modes=thorough
// expect: options='--mode=fast --thorough-budget=5' note='left graphs' checked_launches=1
// variant captured:
// variant built:
#include "budget.h"

static void run(bool bug)
{
    int *values;
    long index = bug ? 250 : 249;
    cudaGraph_t graph;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    LAUNCH(poke, 1, 1, stream, values, 0);
    if (variant("captured")) {
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        LAUNCH(poke, 1, 1, stream, values, index);
        graph = end_capture(stream);
    } else {
        void *arguments[] = {&values, &index};
        cudaGraphNode_t node;
        cudaKernelNodeParams shape = one_thread(KERNEL(poke), arguments);
        CHECK(cudaGraphCreate(&graph, 0));
        CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &shape));
    }
    cudaGraphExec_t executable = instantiate(graph);
    LAUNCH(fill, 1, 250, stream, values, 250);  /* its module must not be patched now */
    CHECK(cudaGraphLaunch(executable, stream)); // @launch
    EXPECT(fetch(values + 249) == (bug ? 249 : 1));
}
