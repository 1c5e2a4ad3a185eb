// A graph overruns a buffer that another stream has just had. No later launch shares the blame.
// expect: kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 modes=fast
#include "graph.h"

static void run(bool bug)
{
    int *values;
    cudaEvent_t filled;
    cudaStream_t first = new_stream(), second = new_stream();
    CHECK(cudaEventCreate(&filled));
    LAUNCH(dawdle, 1, 1, first, 100);
    CHECK(cudaMallocAsync(&values, 1000, first)); // @alloc
    LAUNCH(fill, 1, 250, first, values, 250);
    CHECK(cudaEventRecord(filled, first));
    CHECK(cudaStreamWaitEvent(second, filled));
    CHECK(cudaStreamBeginCapture(second, cudaStreamCaptureModeGlobal));
    LAUNCH(poke, 1, 1, second, values, 249 + bug); // @capture
    CHECK(cudaGraphLaunch(instantiate(end_capture(second)), second));
    CHECK(cudaStreamSynchronize(second));
    LAUNCH(increment, 1, 250, second, values, 250);
    EXPECT(fetch(values + 7) == 8);
}
