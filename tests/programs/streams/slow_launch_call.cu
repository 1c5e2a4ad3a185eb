// The watchdog reports the fault before the launch call is back. That call still gets the error.
// expect: kind=out-of-bounds access=write kernel=poke size=1024 offset=1024 error=700
// expect: on=sim env=SIMCUDA_LAUNCH_LAG_MS=100 aging=no
// variant kernel:
// variant graph:
#include "graphs/graph.h"

static void run(bool bug)
{
    int *values;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&values, 1024)); // @alloc
    if (variant("graph"))
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    LAUNCH(poke, 1, 1, stream, values, bug ? 256 : 255); // @launch:kernel
    if (variant("graph"))
        CHECK(cudaGraphLaunch(instantiate(end_capture(stream)), stream)); // @launch:graph
    EXPECT(fetch(values + 255) == 1);
}
