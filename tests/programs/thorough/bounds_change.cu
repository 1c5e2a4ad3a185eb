// A read that was allowed once is forbidden by a later declaration.
// expect: kind=out-of-bounds access=read kernel=peek size=400 offset=400 modes=thorough
// variant launch:
// variant replay:
#include "graphs/graph.h"

#include <gpuguard.h>

static void run(bool bug)
{
    int *pool;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&pool, MiB));
    long index = bug ? 100 : 99;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    LAUNCH(peek, 1, 1, stream, pool, pool + 1024, index);
    cudaGraphExec_t graph = instantiate(end_capture(stream));
    CHECK(cudaGraphLaunch(graph, stream));
    CHECK(cudaDeviceSynchronize());

    gpuguard_declare(pool + 1024, 400, 112, stream); // @alloc
    if (variant("replay"))
        CHECK(cudaGraphLaunch(graph, stream)); // @launch:replay
    else
        LAUNCH(peek, 1, 1, stream, pool, pool + 1024, index); // @launch:launch
    CHECK(cudaDeviceSynchronize());
}
