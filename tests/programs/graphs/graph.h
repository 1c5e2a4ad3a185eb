/* What the graph programs share. */
#pragma once

#include "kernels.h"

/* In the variant "slack" index 250 damages a canary; otherwise index 256 faults. */
inline size_t graph_buffer_size()
{
    return strstr(program_variant, "slack") ? 1000 : 1024;
}

inline long graph_index(bool bug)
{
    return graph_buffer_size() / sizeof(int) - !bug;
}

inline cudaKernelNodeParams one_thread(void *kernel, void **arguments)
{
    cudaKernelNodeParams node = {};
    node.func = kernel;
    node.kernelParams = arguments;
    return node;
}

inline cudaGraphExec_t instantiate(cudaGraph_t graph)
{
    cudaGraphExec_t executable;
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    return executable;
}

inline cudaGraph_t end_capture(cudaStream_t stream)
{
    cudaGraph_t graph;
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}
