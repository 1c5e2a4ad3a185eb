// The overrun is still queued behind a host function when the process or its context ends.
// test_endings.py runs the variants in which the stream is held up for good.
// expect: kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 argument=0 modes=fast
// expect: aging=no
// variant exit:
// variant reset:
#include "kernels.h"

static void nap(void *)
{
    usleep(200000);
}

static void run(bool bug)
{
    int *values, *flag;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(cudaMalloc(&flag, sizeof *flag));
    CHECK(cudaMemsetAsync(flag, 0, sizeof *flag, stream));
    LAUNCH(poke, 1, 1, stream, values, 0);
    if (strstr(program_variant, "stuck"))
        CHECK(cuStreamWaitValue32(stream, (CUdeviceptr)flag, 1, CU_STREAM_WAIT_VALUE_EQ));
    else
        CHECK(cudaLaunchHostFunc(stream, nap, nullptr));
    if (!variant("stuck_after_last_launch"))
        LAUNCH(poke, 1, 1, stream, values, bug ? 250 : 249); // @launch
    if (variant("reset"))
        CHECK(cudaDeviceReset());
}
