// A graph copies to another device with no peer access. That opens no other buffer to its kernels.
// expect: kind=wrong-device access=write kernel=poke size=64 device=1 error=700 on=sim
// variant captured:
// variant built:
// variant updated:
// variant memset:
#include "graphs/graph.h"

static cudaGraphExec_t build(int *target, int *source, cudaStream_t stream)
{
    if (variant("captured") || variant("memset")) {
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        CHECK(variant("memset")
                  ? cudaMemsetAsync(target + 31, 31, 1, stream)
                  : cudaMemcpyAsync(target, source, 128, cudaMemcpyDeviceToDevice, stream));
        return instantiate(end_capture(stream));
    }
    CUDA_MEMCPY3D copy = {};
    copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = (CUdeviceptr)source;
    copy.dstDevice = (CUdeviceptr)(variant("built") ? target : source + 32);
    copy.WidthInBytes = 128;
    copy.Height = copy.Depth = 1;
    CUcontext context;
    CUgraph graph;
    CUgraphNode node;
    CHECK(cuCtxGetCurrent(&context));
    CHECK(cuGraphCreate(&graph, 0));
    CHECK(cuGraphAddMemcpyNode(&node, graph, nullptr, 0, &copy, context));
    cudaGraphExec_t executable = instantiate(graph);
    copy.dstDevice = (CUdeviceptr)target;
    if (variant("updated"))
        CHECK(cuGraphExecMemcpyNodeSetParams(executable, node, &copy, context));
    return executable;
}

static void run(bool bug)
{
    int *source, *target, *bystander;
    CHECK(cudaSetDevice(1));
    CHECK(cudaMalloc(&target, 128));
    CHECK(cudaMalloc(&bystander, 64)); // @alloc
    CHECK(cudaMemset(target, 0, 128));
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaSetDevice(0));
    CHECK(cudaMalloc(&source, 256));
    cudaStream_t stream = new_stream();
    LAUNCH(fill, 1, 32, stream, source, 32);
    CHECK(cudaGraphLaunch(build(target, source, stream), stream));
    EXPECT(fetch(target + 31) == 31);
    LAUNCH(poke, 1, 1, stream, bug ? bystander : source, 0); // @launch
    CHECK(cudaDeviceSynchronize());
}
