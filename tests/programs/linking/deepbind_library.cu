// A library opened with RTLD_DEEPBIND binds straight to the driver. It launches on the program's
// buffer and frees it. This file is built as both the program and the library.
// expect: kind=out-of-bounds access=write kernel=store size=1024 offset=1024 argument=0 error=700
// expect: sanitizers=no
#include "driver.h"

#include <dlfcn.h>

extern "C" void consume(CUfunction function, CUdeviceptr values, long index)
{
    void *arguments[] = {&values, &index};
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr)); // @launch
    CHECK(cuCtxSynchronize());
    CHECK(cuMemFree(values));
}

static void run(bool bug)
{
    char path[4096];
    snprintf(path, sizeof path, "%s.so", program_path);
    void *library = dlopen(path, RTLD_NOW | RTLD_DEEPBIND);
    EXPECT(library);
    CUmodule module;
    CUfunction function = load_store(&module);
    CUdeviceptr values;
    CHECK(cuMemAlloc(&values, 1024)); // @alloc
    ((decltype(&consume))dlsym(library, "consume"))(function, values, bug ? 256 : 255);
}
