// One kernel leaves scratch data where the next expects a counter of zero.
// expect: kind=out-of-bounds access=write kernel=take_ticket size=1024 offset=1024 argument=1
// expect: error=700 writer=0:scribble:true
// The kernel has raised the counter by the time that it is read, so its value is not blamed.
// expect: origin=none
// variant launches:
// variant one_graph: node=2 writer=0:scribble:null
// variant long_ago: writer=0:unknown:null aging=no no_emulator="it is too slow"
#include "../graphs/graph.h"

__global__ void scribble(int *scratch)
{
    *scratch = 256;
}

__global__ void take_ticket(int *counter, int *tickets)
{
    tickets[(*counter)++] = 1; // @site
}

static void run(bool bug)
{
    int *workspace, *counter, *tickets, *other;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&workspace, 4096));
    CHECK(cudaMalloc(&counter, sizeof *counter));
    CHECK(cudaMalloc(&other, sizeof *other));
    CHECK(cudaMalloc(&tickets, 1024)); // @alloc
    CHECK(cudaMemsetAsync(counter, 0, sizeof *counter, stream));
    LAUNCH(poke, 1, 1, stream, workspace, 0);
    if (variant("one_graph"))
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    if (variant("long_ago")) {
        /* The log forgets this write, but still has the older launch of poke. */
        CHECK(cuMemsetD32Async((CUdeviceptr)workspace, 256, 1, stream));
        for (int i = 0; i < 17000; i++)
            CHECK(cudaMemsetAsync(other, 0, sizeof *other, stream));
    } else {
        LAUNCH(scribble, 1, 1, stream, workspace); // @writer
    }
    if (variant("one_graph")) {
        LAUNCH(take_ticket, 1, 1, stream, bug ? workspace : counter, tickets); // @capture:one_graph
        CHECK(cudaGraphLaunch(instantiate(end_capture(stream)), stream));      // @launch:one_graph
    } else {
        LAUNCH(take_ticket, 1, 1, stream, bug ? workspace : counter, tickets); // @launch
    }
    EXPECT(fetch(tickets) == 1);
}
