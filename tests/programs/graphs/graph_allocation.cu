// A buffer that is allocated and freed inside a capture is overrun.
// expect: kind=out-of-bounds access=write kernel=poke argument=0 node=2
// variant fault: size=1024 offset=1024 error=700
// variant slack: size=1000 offset=1000
#include "graph.h"

static void run(bool bug)
{
    int *result, *scratch;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMallocAsync(&scratch, graph_buffer_size(), stream)); // @alloc
    LAUNCH(fill, 1, 32, stream, scratch, 32);
    LAUNCH(poke, 1, 1, stream, scratch, graph_index(bug)); // @capture
    LAUNCH(peek, 1, 1, stream, result, scratch, 9);
    CHECK(cudaFreeAsync(scratch, stream));
    cudaGraph_t graph = end_capture(stream);
    cudaGraphExec_t executable = instantiate(graph);
    CHECK(cudaGraphDestroy(graph));
    for (int replay = 0; replay < 3; replay++)
        CHECK(cudaGraphLaunch(executable, stream)); // @launch
    CHECK(cudaGraphExecDestroy(executable));
    EXPECT(fetch(result) == 9);
}
