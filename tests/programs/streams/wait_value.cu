// A stream waits for a value that the host writes after launching on it, and on a second stream
// that waits for the first.
#include "waiting.h"

static void run(bool)
{
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t passed;
    int *counter = new_counter(first);
    volatile int *flag = new_flag();
    CHECK(cudaEventCreate(&passed));
    double start = seconds();
    CHECK(cuStreamWaitValue32(first, (CUdeviceptr)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
    LAUNCH(increment, 1, 1, first, counter, 1);
    CHECK(cudaEventRecord(passed, first));
    CHECK(cudaStreamWaitEvent(second, passed));
    LAUNCH(increment, 1, 1, second, counter, 1);
    EXPECT(seconds() - start < NO_TIME_OUT);
    *flag = 1;
    EXPECT(fetch(counter) == 2);
}
