// The third of five captured kernels writes one element too far.
// expect: kind=out-of-bounds access=write kernel=poke argument=0 node=3
// variant fault: size=1024 offset=1024 error=700
// variant slack: size=1000 offset=1000
#include "graph.h"

static void run(bool bug)
{
    int *values;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&values, graph_buffer_size())); // @alloc
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    LAUNCH(fill, 1, 32, stream, values, 32);
    LAUNCH(increment, 1, 32, stream, values, 32);
    LAUNCH(poke, 1, 1, stream, values, graph_index(bug)); // @capture
    LAUNCH(increment, 1, 32, stream, values, 32);
    LAUNCH(increment, 1, 32, stream, values, 32);
    cudaGraph_t graph = end_capture(stream);
    size_t nodes;
    CHECK(cudaGraphGetNodes(graph, nullptr, &nodes));
    EXPECT(nodes == 5);
    cudaGraphExec_t executable = instantiate(graph);
    CHECK(cudaGraphDestroy(graph));
    CHECK(cudaGraphLaunch(executable, stream)); // @launch
    EXPECT(fetch(values + 7) == 10);
    CHECK(cudaGraphExecDestroy(executable));
}
