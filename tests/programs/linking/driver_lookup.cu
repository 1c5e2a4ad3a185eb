// The program finds the driver's functions at run time, in each of the usual ways.
// expect: kind=out-of-bounds access=write kernel=store size=1024 offset=1024 argument=0 error=700
// variant dlsym:
// variant deepbind: sanitizers=no
// variant proc_address:
// variant per_thread:
#include "driver.h"

#include <dlfcn.h>

static void *find(const char *name, const char *symbol)
{
    int deep = variant("deepbind") ? RTLD_DEEPBIND : 0;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | deep), *function;
    EXPECT(driver);
    if (variant("dlsym") || deep)
        return dlsym(driver, symbol);
    auto get = (decltype(&cuGetProcAddress))dlsym(driver, "cuGetProcAddress_v2");
    int flags = variant("per_thread") ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0;
    CHECK(get(name, &function, 12000, flags, nullptr));
    return function;
}

// cuda.h turns the inner use of the name into its current version, such as cuMemAlloc_v2.
#define TEXT(symbol) #symbol
#define SYMBOL(name) TEXT(name)
#define DRIVER(name) ((decltype(&name))find(#name, SYMBOL(name)))

static void run(bool bug)
{
    CUcontext context;
    CUmodule module;
    CUfunction f;
    CUdeviceptr values;
    long index = bug ? 256 : 255;
    void *arguments[] = {&values, &index};
    CHECK(DRIVER(cuInit)(0));
    CHECK(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
    CHECK(DRIVER(cuCtxSetCurrent)(context));
    CHECK(DRIVER(cuModuleLoadData)(&module, STORE_IMAGE));
    CHECK(DRIVER(cuModuleGetFunction)(&f, module, "store"));
    CHECK(DRIVER(cuMemAlloc)(&values, 1024));                                     // @alloc
    CHECK(DRIVER(cuLaunchKernel)(f, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr)); // @launch
    CHECK(DRIVER(cuStreamSynchronize)(0));
    CHECK(DRIVER(cuMemFree)(values));
}
