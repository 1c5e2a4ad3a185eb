// The last of several releases ends the primary context, and its launches are checked first.
// expect: kind=out-of-bounds access=write kernel=store size=1000 offset=1000 argument=0 aging=no
#include "driver.h"

static void run(bool bug)
{
    CUcontext context;
    CUmodule module;
    CUfunction f;
    CUdeviceptr values;
    long index = bug ? 250 : 249;
    void *arguments[] = {&values, &index};
    CHECK(cuInit(0));
    for (int i = 0; i < 2; i++)
        CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, STORE_IMAGE));
    CHECK(cuModuleGetFunction(&f, module, "store"));
    CHECK(cuMemAlloc(&values, 1000));                                     // @alloc
    CHECK(cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr)); // @launch
    for (int i = 0; i < 2; i++)
        CHECK(cuDevicePrimaryCtxRelease(0));
}
