// The other ways to launch, and to pass arguments.
// expect: kind=out-of-bounds access=write kernel=store size=1024 offset=1024 argument=0 error=700
// variant extended:
// variant cooperative:
// variant packed:
#include "driver.h"

static void run(bool bug)
{
    CUmodule module;
    CUfunction f = load_store(&module);
    struct {
        CUdeviceptr values;
        long index;
    } packed = {0, bug ? 256 : 255};
    size_t size = sizeof packed;
    void *each[] = {&packed.values, &packed.index};
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    CUlaunchConfig shape = {1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, 0};
    CHECK(cuMemAlloc(&packed.values, 1024)); // @alloc
    if (variant("extended"))
        CHECK(cuLaunchKernelEx(&shape, f, each, nullptr)); // @launch:extended
    if (variant("cooperative"))
        CHECK(cuLaunchCooperativeKernel(f, 1, 1, 1, 1, 1, 1, 0, 0, each)); // @launch:cooperative
    if (variant("packed"))
        CHECK(cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra)); // @launch:packed
    CHECK(cuCtxSynchronize());
}
