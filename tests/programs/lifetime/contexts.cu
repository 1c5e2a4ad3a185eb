// Contexts come and go with buffers still in them, and each new one is checked as the first was.
// expect: kind=out-of-bounds access=write kernel=store size=1000 offset=1000 argument=0
#include "driver.h"

static void run(bool bug)
{
    for (int round = 0; round < 3; round++) {
        CUmodule module;
        CUcontext context;
        CUfunction f = load_store(&module);
        CUdeviceptr values, base;
        size_t size;
        long index = bug && round == 2 ? 250 : 249;
        void *arguments[] = {&values, &index};
        CHECK(cuMemAlloc(&values, 1000));                                     // @alloc
        CHECK(cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr)); // @launch
        CHECK(cuCtxGetCurrent(&context));
        CHECK(cuCtxDestroy(context));
        EXPECT(cuMemGetAddressRange(&base, &size, values) != CUDA_SUCCESS);
    }
}
