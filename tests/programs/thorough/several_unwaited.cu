// The kernel runs again on another buffer before its overrun can be read, and the first is freed.
// expect: kind=out-of-bounds access=write kernel=poke size=400 offset=404 modes=thorough
#include "kernels.h"

static int gate;

static void hold(void *)
{
    while (!__atomic_load_n(&gate, __ATOMIC_ACQUIRE))
        usleep(1000);
}

static void run(bool bug)
{
    int *values, *other;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&other, 800));
    CHECK(cudaMallocAsync(&values, 400, stream)); // @alloc
    LAUNCH(poke, 1, 1, stream, other, 0);
    CHECK(cudaLaunchHostFunc(stream, hold, nullptr));
    LAUNCH(poke, 1, 1, stream, values, bug ? 101 : 99); // @launch
    CHECK(cudaFreeAsync(values, stream));
    LAUNCH(poke, 1, 1, stream, other, 1);
    __atomic_store_n(&gate, 1, __ATOMIC_RELEASE);
    CHECK(cudaStreamSynchronize(stream));
}
