// A new buffer's stream goes on to wait for the host, which first launches in another stream.
// expect: modes=thorough,copied options=--checks=init timeout=30
#include "../streams/waiting.h"

static void await_flag(void *flag)
{
    while (!*(volatile int *)flag)
        usleep(1000);
}

static void run(bool)
{
    int *fresh;
    cudaStream_t held = new_stream(), other = new_stream();
    int *counter = new_counter(other);
    volatile int *flag = new_flag();
    CHECK(cudaMallocAsync(&fresh, 1000, held));
    CHECK(cudaLaunchHostFunc(held, await_flag, (void *)flag));
    LAUNCH(increment, 1, 1, other, counter, 1);
    *flag = 1;
    EXPECT(fetch(counter) == 1);
}
