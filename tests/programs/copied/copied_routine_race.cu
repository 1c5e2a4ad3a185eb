// A loop that has long been routine loses the wait between its two streams in one late step. A
// third stream's kernel is given the buffer all along, and leaves it alone.
// expect: on=gpu options=--checks=streams kind=stream-race access=read kernel=peek size=1000
// expect: argument=1 offset=40 other=fill
#include "kernels.h"

enum { STEPS = 6000 }; /* more than the ring has room for */

static void run(bool bug)
{
    int *values, *result;
    cudaEvent_t filled, used;
    cudaStream_t producer = new_stream(), consumer = new_stream(), idle = new_stream();
    CHECK(cudaEventCreate(&filled));
    CHECK(cudaEventCreate(&used));
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    for (int step = 0; step < STEPS; step++) {
        LAUNCH(fill, 1, 256, producer, values, 250); // @other
        CHECK(cudaEventRecord(filled, producer));
        if (!bug || step < STEPS - 1)
            CHECK(cudaStreamWaitEvent(consumer, filled));
        if (step == STEPS - 2)
            LAUNCH(increment, 1, 1, idle, values, 0);
        LAUNCH(peek, 1, 1, consumer, result, values, 10); // @launch
        CHECK(cudaEventRecord(used, consumer));
        CHECK(cudaStreamWaitEvent(producer, used));
    }
    CHECK(cudaDeviceSynchronize());
}
