// Fifty times, a kernel waits for a flag that the host sets once two launches have returned.
#include "waiting.h"

__global__ void wait_for_host(const volatile int *flag, int round)
{
    await(flag, round);
}

static void run(bool)
{
    cudaStream_t stream = new_stream();
    int *counter = new_counter(stream);
    volatile int *flag = new_flag();
    for (int round = 1; round <= 50; round++) {
        LAUNCH(wait_for_host, 1, 1, stream, flag, round);
        LAUNCH(increment, 1, 1, stream, counter, 1);
        *flag = round;
        CHECK(cudaStreamSynchronize(stream));
    }
    EXPECT(fetch(counter) == 50);
}
