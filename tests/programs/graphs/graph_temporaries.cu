// One graph for each batch size, with large temporaries. Together they would not fit on the card.
// expect: kind=out-of-bounds access=write kernel=poke argument=0 node=2 aging=no
// variant fault: size=209715200 offset=209715200 error=700
// variant slack: size=209715192 offset=209715192
#include "graph.h"

#include <gpuguard.h>

constexpr int GRAPHS = 24;

__global__ void set(int *values, long index, int value)
{
    values[index] = value;
}

// Two temporaries live at once, and a third comes after the first.
static cudaGraphExec_t capture(cudaStream_t stream, size_t count, bool bug, int *result, int value)
{
    int *first, *second, *third;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMallocAsync(&first, count * sizeof(int), stream)); // @alloc
    LAUNCH(set, 1, 1, stream, first, count - 2, value);
    LAUNCH(poke, 1, 1, stream, first, count - !bug); // @capture
    CHECK(cudaMallocAsync(&second, count * sizeof(int), stream));
    LAUNCH(set, 1, 1, stream, second, count - 2, -1);
    LAUNCH(dawdle, 1, 1, stream, 2);
    LAUNCH(peek, 1, 1, stream, second, first, count - 2);
    CHECK(cudaFreeAsync(first, stream));
    CHECK(cudaMallocAsync(&third, count * sizeof(int) + 4096, stream));
    LAUNCH(set, 1, 1, stream, third, 0, -2);
    LAUNCH(peek, 1, 1, stream, result, second, 0);
    CHECK(cudaFreeAsync(second, stream));
    CHECK(cudaFreeAsync(third, stream));
    cudaGraph_t graph = end_capture(stream);
    cudaGraphExec_t executable = instantiate(graph);
    CHECK(cudaGraphDestroy(graph));
    return executable;
}

static void run(bool bug)
{
    int *results, count = gpuguard_present() ? GRAPHS : 4; // the simulated driver shares nothing
    cudaStream_t streams[] = {new_stream(), new_stream()};
    cudaGraphExec_t graphs[GRAPHS];
    CHECK(cudaMalloc(&results, GRAPHS * sizeof(int)));
    for (int i = 0; i < count; i++) {
        size_t size = (200 - 6 * (i / 2 - 1)) * MiB - (variant("slack") ? 8 : 0);
        graphs[i] = capture(streams[0], size / sizeof(int), bug && i == 2, results + i, i);
    }
    for (int i = 0; i < count; i++)
        CHECK(cudaGraphLaunch(graphs[i], streams[i % 2])); // @launch
    for (int i = 0; i < count; i++) {
        EXPECT(fetch(results + i) == i);
        CHECK(cudaGraphExecDestroy(graphs[i]));
    }
}
