// A library retains and releases the primary context while a kernel waits for the host. That is
// not the last release, so nothing waits for the kernel.
// expect: modes=fast aging=no
#include "../streams/waiting.h"

__global__ void wait_five_seconds(int *seen, const volatile int *flag)
{
    for (int i = 0; i < 500 && !*flag; i++)
        device_pause(10);
    *seen = *flag;
}

static void run(bool)
{
    CUcontext context;
    cudaStream_t stream = new_stream();
    int *seen = new_counter(stream);
    volatile int *flag = new_flag();
    LAUNCH(wait_five_seconds, 1, 1, stream, seen, flag);
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuDevicePrimaryCtxRelease(0));
    *flag = 1;
    EXPECT(fetch(seen) == 1);
}
