// A program linked straight to the driver launches PTX without checking, and unloads the module.
// expect: kind=out-of-bounds access=write kernel=store size=1024 offset=1024 argument=0
// expect: error=any
#include "driver.h"

static void run(bool bug)
{
    CUmodule module;
    CUfunction function = load_store(&module);
    CUdeviceptr values;
    long index = bug ? 256 : 255;
    void *arguments[] = {&values, &index};
    CHECK(cuMemAlloc(&values, 1024));                                     // @alloc
    cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr); // @launch
    CHECK(cuModuleUnload(module));
}
