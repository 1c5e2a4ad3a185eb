// A pointer is used after its stream-ordered free, while another stream waits for the host.
// expect: kind=use-after-free access=write kernel=poke size=4096 offset=40 argument=0
// expect: error=700 error_at=any
#include "kernels.h"

static void await_flag(void *flag)
{
    while (!*(volatile int *)flag)
        usleep(1000);
}

static void run(bool bug)
{
    static volatile int flag;
    int *values;
    cudaStream_t held = new_stream(), stream = new_stream();
    CHECK(cudaMallocAsync(&values, 4096, stream)); // @alloc
    LAUNCH(poke, 1, 1, stream, values, 0);
    LAUNCH(dawdle, 1, 1, stream, 0);
    CHECK(cudaLaunchHostFunc(held, await_flag, (void *)&flag));
    LAUNCH(dawdle, 1, 1, stream, 5);
    if (bug)
        CHECK(cudaFreeAsync(values, stream)); // @free
    START(poke, 1, 1, stream, values, 10);    // @launch
    flag = 1;
    CHECK(cudaDeviceSynchronize());
}
