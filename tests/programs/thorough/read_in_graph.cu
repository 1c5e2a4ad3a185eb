// A captured kernel reads just past a buffer.
// expect: kind=out-of-bounds access=read kernel=peek size=1000 offset=1000 modes=thorough
#include "graphs/graph.h"

static void run(bool bug)
{
    int *result, *values;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    LAUNCH(peek, 1, 1, stream, result, values, bug ? 250 : 249);
    CHECK(cudaGraphLaunch(instantiate(end_capture(stream)), stream)); // @launch
    CHECK(cudaDeviceSynchronize());
}
