// A graph that has been replayed for long runs without a check after each node. An overrun that
// comes only then is still found, and its node is named.
// expect: kind=out-of-bounds access=write kernel=poke_at size=1000 offset=1000 argument=0 node=101
// expect: modes=sync,fast aging=no origin=index:1:0:250
#include "graph.h"

__global__ void poke_at(int *values, const long *index)
{
    values[*index] = 1;
}

static void run(bool bug)
{
    int *values, *other;
    long *index, last = 249, beyond = 250;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(cudaMalloc(&index, sizeof *index));
    for (int i = 0; i < 600; i++)
        CHECK(cudaMalloc(&other, 100));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 100; i++)
        LAUNCH(poke, 1, 1, stream, other, 0);
    LAUNCH(poke_at, 1, 1, stream, values, index); // @capture
    cudaGraphExec_t executable = instantiate(end_capture(stream));

    CHECK(cudaMemcpyAsync(index, &last, sizeof last, cudaMemcpyHostToDevice, stream));
    for (int i = 0; i <= 300; i++) {
        if (bug && i == 300)
            CHECK(cudaMemcpyAsync(index, &beyond, sizeof beyond, cudaMemcpyHostToDevice, stream));
        CHECK(cudaGraphLaunch(executable, stream)); // @launch
    }
    CHECK(cudaStreamSynchronize(stream));
}
