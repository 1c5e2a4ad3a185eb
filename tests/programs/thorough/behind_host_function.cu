// Another kernel of the chosen one's module is queued behind a host function, and would die if the
// module were patched under it.
// expect: kind=out-of-bounds access=read kernel=peek size=400 offset=400 argument=1
// expect: modes=thorough options=--kernel=peek
// variant brief:
// variant waits_for_program:
#include "kernels.h"

static int gate;

static void hold(void *)
{
    for (int i = 0; variant("brief") ? i < 200 : !__atomic_load_n(&gate, __ATOMIC_ACQUIRE); i++)
        usleep(1000);
}

static void run(bool bug)
{
    int *values, *result;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMalloc(&values, 400)); // @alloc
#ifdef __CUDACC__
    cudaFuncAttributes attributes; /* loading a kernel lazily would itself wait for the device */
    CHECK(cudaFuncGetAttributes(&attributes, peek));
#endif
    LAUNCH(fill, 1, 100, stream, values, 100);
    CHECK(cudaLaunchHostFunc(stream, hold, nullptr));
    LAUNCH(fill, 1, 100, stream, values, 100);
    LAUNCH(peek, 1, 1, stream, result, values, bug ? 100 : 99); // @launch
    __atomic_store_n(&gate, 1, __ATOMIC_RELEASE);
    EXPECT(fetch(result) == 99 || bug);
}
