/* The CUDA driver, for the few commands of the program that use the GPU themselves. */
#include "replay/gpu.h"

#include "report/words.h"

#include <dlfcn.h>

struct gpu gpu;

const char *gpu_load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return dlerror();
    const char *missing = NULL;
#define LOAD(name) missing = (gpu.name = dlsym(library, #name)) ? missing : "it lacks " #name;
    GPU_CALLS(LOAD)
#undef LOAD
    gpu.cuFuncGetParamInfo = dlsym(library, "cuFuncGetParamInfo");
    return missing;
}

CUresult gpu_start(int *device)
{
    int count = 0;
    CUdevice handle;
    CUcontext context;
    CUresult error = gpu.cuInit(0) ?: gpu.cuDeviceGetCount(&count);
    if (*device < 0 || *device >= count)
        *device = 0;
    return error
               ?: gpu.cuDeviceGet(&handle, *device)
               ?: gpu.cuDevicePrimaryCtxRetain(&context, handle) ?: gpu.cuCtxSetCurrent(context);
}

const char *gpu_error_name(CUresult error)
{
    const char *name = NULL;
    gpu.cuGetErrorName(error, &name);
    return name ? name : "an unknown error";
}

bool gpu_failed(CUresult error, const char *step)
{
    if (error)
        words_complain("%s gave %s", step, gpu_error_name(error));
    return error != CUDA_SUCCESS;
}
