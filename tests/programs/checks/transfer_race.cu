// An upload, a memset or a graph overwrites a large buffer that a kernel may still be reading.
// expect: modes=thorough,copied options=--checks=streams kind=stream-race access=write size=80000
// expect: offset=0
// expect: other=add_up
// variant upload:
// variant memset:
// variant graph:
#include "../graphs/graph.h"

enum { COUNT = 20000 };

__global__ void add_up(int *totals, const int *values)
{
    for (int i = thread_index(); i < COUNT; i += 250)
        totals[thread_index()] += values[i];
}

static void run(bool bug)
{
    int *values, *totals, *staging;
    cudaStream_t compute = new_stream(), upload = new_stream();
    CHECK(cudaMalloc(&totals, 1000));
    CHECK(cudaMalloc(&values, COUNT * sizeof(int))); // @alloc
    CHECK(cudaMallocHost(&staging, COUNT * sizeof(int)));
    CHECK(cudaStreamBeginCapture(upload, cudaStreamCaptureModeGlobal));
    LAUNCH(fill, COUNT / 250, 250, upload, values, COUNT);
    cudaGraphExec_t graph = instantiate(end_capture(upload));
    LAUNCH(add_up, 1, 250, compute, totals, values); // @other
    if (!bug)
        CHECK(cudaStreamSynchronize(compute));
    size_t size = COUNT * sizeof(int);
    if (variant("upload"))
        CHECK(cudaMemcpyAsync(values, staging, size, cudaMemcpyDefault, upload)); // @call:upload
    else if (variant("memset"))
        CHECK(cudaMemsetAsync(values, 0, size, upload)); // @call:memset
    else
        CHECK(cudaGraphLaunch(graph, upload)); // @call:graph
    CHECK(cudaDeviceSynchronize());
}
