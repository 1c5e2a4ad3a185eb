// An overrun in a program that uses the driver calls that came after CUDA 13.0.
// expect: kind=out-of-bounds access=write size=1000 on=sim env=SIMCUDA_VERSION=13050
// variant copy: error=1
// variant copy_3d: error=1
// variant host_function: kernel=store note="^(?!.*ran long)"
// variant added_node: kernel=store
// variant changed_node: kernel=store
// variant recapture: kernel=store
// variant graphics: kernel=store note="graphics API"
#include "driver.h"

extern "C" {
#include "driver/newer.h"
}

#include <atomic>

static CUfunction function;
static CUstream stream;
static CUdeviceptr values;

static void launch(long index)
{
    void *arguments[] = {&values, &index};
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
}

static void run_graph(CUgraph graph)
{
    CUgraphExec executable;
    CHECK(cuGraphInstantiate(&executable, graph, 0));
    CHECK(cuGraphLaunch(executable, stream));
}

static void launch_as_node(long index)
{
    long first = variant("added_node") ? index : 0;
    void *arguments[] = {&values, &first};
    CUgraphNodeParams shape = {};
    shape.type = CU_GRAPH_NODE_TYPE_KERNEL;
    shape.kernel = {function, 1, 1, 1, 1, 1, 1, 0, arguments, nullptr, nullptr, nullptr};
    CUgraph graph;
    CUgraphNode node;
    CHECK(cuGraphCreate(&graph, 0));
    CHECK(cuGraphAddNode_v3(&node, graph, nullptr, nullptr, 0, &shape)); // @capture:added_node
    arguments[1] = &index;
    if (variant("changed_node"))
        CHECK(cuGraphNodeSetParams_v2(node, &shape)); // @capture:changed_node
    run_graph(graph);
}

static void launch_behind_host_function(long index)
{
    static std::atomic<bool> released;
    CUhostFn hold = [](void *) {
        while (!released)
            usleep(1000);
    };
    CHECK(cuLaunchHostFunc_v2(stream, hold, nullptr, 0));
    launch(index);
    released = true;
}

static void launch_captured(long index)
{
    CUgraph graph = nullptr;
    if (variant("graphics")) {
        CHECK(cuStreamBeginCaptureToCig(stream, nullptr));
        launch(0);
        CHECK(cuStreamEndCaptureToCig(stream));
        launch(index);
        return;
    }
    CHECK(cuStreamBeginRecaptureToGraph(stream, CU_STREAM_CAPTURE_MODE_GLOBAL, graph, nullptr,
                                        nullptr));
    launch(index);
    CHECK(cuStreamEndCapture(stream, &graph));
    run_graph(graph);
}

static void run(bool bug)
{
    CUmodule module;
    CUdeviceptr source;
    function = load_store(&module);
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK(cuMemAlloc(&source, 2000));
    CHECK(cuMemAlloc(&values, 1000)); // @alloc
    CUDA_MEMCPY3D_BATCH_OP copy = {};
    copy.src.type = copy.dst.type = CU_MEMCPY_OPERAND_TYPE_POINTER;
    copy.src.op.ptr.ptr = source;
    copy.dst.op.ptr.ptr = values;
    copy.extent = {1000u + bug, 1, 1};
    if (variant("copy"))
        CHECK(cuMemcpyWithAttributesAsync(values, source, 1000 + bug, nullptr, stream));
    else if (variant("copy_3d"))
        CHECK(cuMemcpy3DWithAttributesAsync(&copy, 0, stream));
    else if (variant("host_function"))
        launch_behind_host_function(249 + bug);
    else if (strstr(program_variant, "node"))
        launch_as_node(249 + bug);
    else
        launch_captured(249 + bug);
    CHECK(cuStreamSynchronize(stream));
}
