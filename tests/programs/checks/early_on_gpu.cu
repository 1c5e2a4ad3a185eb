// Kernels that start early, where that takes their machine code or a graph's programmatic edges.
// expect: on=gpu modes=thorough,copied options=--checks=streams kind=stream-race hint=early
// expect: offset=0
// expect: kernel=overwrite access=write size=264 other=produce
// variant trigger: text="triggers this one early"
// variant no_trigger:
// variant trigger_in_graph: node=2
// variant read_in_graph: node=2 kernel=weigh access=read size=260
// variant one_warp_waits: kernel=relay access=read size=260
#include "early.h"

__global__ void produce_to_the_end(int *values, const int *weights)
{
    values[thread_index()] = weights[thread_index()] + 1;
}

/* The other warp is ordered by the barrier. */
__global__ void relay(int *result, const volatile int *values, bool joins)
{
    if (threadIdx.x >= 32)
        cudaGridDependencySynchronize();
    if (joins)
        __syncthreads();
    result[thread_index()] = values[thread_index()];
}

static void run(bool bug)
{
    early_buffers on;
    bool in_graph = strstr(program_variant, "graph"), is_late = !bug && variant("no_trigger");
    if (in_graph)
        CHECK(cudaStreamBeginCapture(on.stream, cudaStreamCaptureModeGlobal));
    if (is_late)
        LAUNCH(produce_to_the_end, 1, 64, on.stream, on.values, on.weights);
    else
        LAUNCH(produce, 1, 64, on.stream, on.values, on.weights); // @other
    if (variant("read_in_graph"))
        CHECK(launch_early(KERNEL(weigh), 64, on.stream, on.result, on.values, on.weights, !bug));
    else if (variant("one_warp_waits"))
        CHECK(launch_early(KERNEL(relay), 64, on.stream, on.result, on.values, !bug));
    else
        CHECK(launch_early(KERNEL(overwrite), 64, on.stream, on.weights, !bug && !is_late));
    if (in_graph)
        CHECK(cudaGraphLaunch(instantiate(end_capture(on.stream)), on.stream));
    EXPECT(fetch(on.values + 5) == 6);
}
