// Kernels share a __device__ array with each other and with the host, which also keeps changing
// their __constant__ variables. The last change makes one of them go beyond the array or a buffer.
// expect: kind=out-of-bounds block=0,0,0 thread=49,0,0 size=200 offset=200 on=gpu modes=sync,fast
// variant device: kernel=accumulate access=write
// variant constant: kernel=collect access=read size=400 offset=400
// variant constant_by_address: kernel=collect access=read size=400 offset=400
// variant constant_in_graph: kernel=collect access=read size=400 offset=400 node=1
#include "copied.h"
#include "graphs/graph.h"

constexpr int COUNT = 50, STEPS = 4;

struct settings {
    unsigned factors[2];
    int read_shift, write_shift;
};

__constant__ settings current;
__constant__ unsigned fixed[2] = {100, 200};
__device__ unsigned collected[COUNT], totals[COUNT], launches = 10;

__global__ void collect(const unsigned *values)
{
    unsigned value = values[threadIdx.x + current.read_shift]; // @site
    collected[threadIdx.x] = value * current.factors[threadIdx.x % 2] + fixed[threadIdx.x % 2];
    if (threadIdx.x == 0)
        launches++;
}

__global__ void accumulate()
{
    unsigned total = totals[threadIdx.x] + collected[threadIdx.x];
    totals[threadIdx.x + (threadIdx.x == COUNT - 1) * current.write_shift] = total; // @site:device
}

static void launch_both(cudaStream_t stream, const unsigned *values)
{
    LAUNCH(collect, 1, COUNT, stream, values);
    LAUNCH(accumulate, 1, COUNT, stream);
}

static void run(bool bug)
{
    unsigned *values = upload(count_from(1, 2 * COUNT));
    numbers expected = count_from(7, COUNT), got(COUNT);
    CHECK(cudaMemcpyToSymbol(totals, expected.data(), sizeof totals));
    CHECK(cudaDeviceSynchronize());
    cudaStream_t stream = new_stream();
    cudaGraphExec_t graph = nullptr;
    if (variant("constant_in_graph")) {
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        launch_both(stream, values);
        graph = instantiate(end_capture(stream));
    }
    void *address;
    if (variant("constant_by_address"))
        CHECK(cudaGetSymbolAddress(&address, current));

    for (unsigned step = 1; step <= STEPS; step++) {
        bool bad = bug && step == STEPS, writes = variant("device");
        settings next = {{step, 3 * step}, COUNT + (bad && !writes), bad && writes};
        if (variant("constant_by_address"))
            CHECK(cudaMemcpyAsync(address, &next, sizeof next, cudaMemcpyHostToDevice, stream));
        else
            CHECK(
                cudaMemcpyToSymbolAsync(current, &next, sizeof next, 0, cudaMemcpyDefault, stream));
        if (graph)
            CHECK(cudaGraphLaunch(graph, stream));
        else
            launch_both(stream, values);
        for (int i = 0; i < COUNT - next.write_shift; i++) {
            unsigned value = i + next.read_shift < 2 * COUNT ? i + next.read_shift + 1 : 0;
            expected[i] += value * next.factors[i % 2] + (i % 2 ? 200 : 100);
        }
    }
    unsigned counted;
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemcpyFromSymbol(got.data(), totals, sizeof totals));
    CHECK(cudaMemcpyFromSymbol(&counted, launches, sizeof counted));
    EXPECT(got == expected && counted == 10 + STEPS);
}
