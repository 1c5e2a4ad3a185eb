// A race with a graph that once ran too long to be waited for.
// expect: modes=thorough,copied options=--checks=streams kind=stream-race access=read kernel=peek
// expect: size=1000 argument=1 offset=40 hint=wait
#include "../graphs/graph.h"

#include <initializer_list>

__global__ void dawdle_for(const int *milliseconds)
{
    device_pause(*milliseconds);
}

static void run(bool bug)
{
    int *values, *result, *milliseconds;
    cudaStream_t producer = new_stream(), consumer = new_stream();
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMalloc(&milliseconds, sizeof *milliseconds));
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(cudaStreamBeginCapture(producer, cudaStreamCaptureModeGlobal));
    LAUNCH(dawdle_for, 1, 1, producer, milliseconds);
    LAUNCH(fill, 1, 250, producer, values, 250);
    cudaGraphExec_t graph = instantiate(end_capture(producer));
    for (int pause : {bug ? 11000 : 0, 200}) {
        CHECK(cudaDeviceSynchronize());
        CHECK(cudaMemcpy(milliseconds, &pause, sizeof pause, cudaMemcpyHostToDevice));
        CHECK(cudaDeviceSynchronize());
        CHECK(cudaGraphLaunch(graph, producer)); // @other
    }
    if (!bug)
        CHECK(cudaStreamSynchronize(producer));
    LAUNCH(peek, 1, 1, consumer, result, values, 10); // @launch
    EXPECT(fetch(result) == 10);
}
