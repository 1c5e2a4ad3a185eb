// A product overflows, and a later kernel divides that infinity by itself.
// expect: options=--checks=nan kind=nan access=write kernel=normalize size=4000 offset=28
// expect: argument=0 aging=no
// expect: text="infinity, made by kernel square[\s\S]*on by kernel total[\s\S]*to the host"
// variant eager:
// variant copied_on: text="carried on by cuMemcpy[\s\S]*carried on by kernel total"
// variant graph: node=2 text="on by a graph's copy[\s\S]*carried on by kernel total"
// variant long_ago: argument=null slow=yes
#include "graphs/graph.h"

enum { COUNT = 1000, PAST_THE_LOG = 17000 };

__global__ void square(float *out, const float *in)
{
    if (thread_index() < COUNT)
        out[thread_index()] = in[thread_index()] * in[thread_index()];
}

__global__ void normalize(float *out, const float *in)
{
    if (thread_index() < COUNT)
        out[thread_index()] = in[thread_index()] / (in[thread_index()] + 1);
}

__global__ void total(double *sum, const float *in)
{
    *sum = 0;
    for (int i = 0; i < COUNT; i++)
        *sum += in[i];
}

static void run(bool bug)
{
    static float given[COUNT];
    float *in, *squares, *shares;
    double *sum, result;
    CHECK(cudaMalloc(&in, sizeof given));
    CHECK(cudaMalloc(&squares, sizeof given));
    CHECK(cudaMalloc(&shares, sizeof given)); // @alloc
    CHECK(cudaMalloc(&sum, sizeof *sum));
    given[7] = bug ? 1e30F : 1;
    CHECK(cudaMemcpy(in, given, sizeof given, cudaMemcpyHostToDevice));
    cudaStream_t stream = new_stream();
    bool is_graph = variant("graph"), copies = is_graph || variant("copied_on");
    if (is_graph)
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    LAUNCH(square, 4, 256, stream, squares, in);
    if (is_graph)
        LAUNCH(normalize, 4, 256, stream, shares, squares); // @capture:graph
    else
        LAUNCH(normalize, 4, 256, stream, shares, squares); // @launch
    for (int i = 0; variant("long_ago") && i < PAST_THE_LOG; i++)
        LAUNCH(dawdle, 1, 1, stream, 0);
    if (copies)
        CHECK(cudaMemcpyAsync(in, shares, sizeof given, cudaMemcpyDeviceToDevice, stream));
    LAUNCH(total, 1, 1, stream, sum, copies ? in : shares);
    if (is_graph)
        CHECK(cudaGraphLaunch(instantiate(end_capture(stream)), stream)); // @launch:graph
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost));
    EXPECT(result == 0.5 || bug);
}
