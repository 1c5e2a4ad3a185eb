// Two branches of one graph use the same bytes. The twins have an edge, or use different ones.
// expect: modes=thorough,copied options=--checks=streams kind=stream-race access=read kernel=peek
// expect: size=1000 argument=1 offset=40 hint=edge other=fill count=3
// variant edge:
// variant apart:
// variant child:
// variant memset: other="a graph's memset"
#include "../graphs/graph.h"

static void join(cudaStream_t later, cudaStream_t earlier)
{
    cudaEvent_t event;
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    CHECK(cudaEventRecord(event, earlier));
    CHECK(cudaStreamWaitEvent(later, event));
}

static void run(bool bug)
{
    int *values, *result;
    cudaStream_t stream = new_stream(), side = new_stream();
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(cudaMemsetAsync(values, 0, 1000, stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    join(side, stream);
    if (variant("memset"))
        CHECK(cudaMemsetAsync(values, 0, 400, stream)); // @other:memset
    else
        LAUNCH(fill, 1, 100, stream, values, 100); // @other
    LAUNCH(dawdle, 1, 1, side, 0);
    bool is_apart = !bug && variant("apart");
    if (!bug && !is_apart)
        join(side, stream);
    LAUNCH(peek, 1, 1, side, result, values, is_apart ? 100 : 10); // @capture
    join(stream, side);
    LAUNCH(increment, 1, 250, stream, values, 250);
    cudaGraph_t graph = end_capture(stream), inner = graph;
    if (variant("child")) {
        cudaGraphNode_t first, second;
        CHECK(cudaGraphCreate(&graph, 0));
        CHECK(cudaGraphAddChildGraphNode(&first, graph, nullptr, 0, inner));
        long index = 10;
        void *arguments[] = {&values, &index};
        cudaKernelNodeParams last = one_thread(KERNEL(poke), arguments);
        CHECK(cudaGraphAddKernelNode(&second, graph, &first, 1, &last));
    }
    cudaGraphExec_t executable = instantiate(graph);
    for (int replay = 0; replay < 3; replay++)
        CHECK(cudaGraphLaunch(executable, stream)); // @launch
    EXPECT(fetch(values + 200) == 3);
}
