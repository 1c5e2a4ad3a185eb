/* The CUDA driver, for the few commands of the program that use the GPU themselves. */
#pragma once

#include <cuda.h>
#include <stdbool.h>

#define GPU_CALLS(X)                                                                               \
    X(cuCtxSetCurrent)                                                                             \
    X(cuCtxSetLimit)                                                                               \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDriverGetVersion)                                                                          \
    X(cuFuncSetAttribute)                                                                          \
    X(cuGetErrorName)                                                                              \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphLaunch)                                                                               \
    X(cuInit)                                                                                      \
    X(cuLaunchKernel)                                                                              \
    X(cuLaunchKernelEx)                                                                            \
    X(cuMemAddressFree)                                                                            \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemAlloc_v2)                                                                               \
    X(cuMemFree_v2)                                                                                \
    X(cuMemGetInfo_v2)                                                                             \
    X(cuMemImportFromShareableHandle)                                                              \
    X(cuMemMap)                                                                                    \
    X(cuMemRelease)                                                                                \
    X(cuMemSetAccess)                                                                              \
    X(cuMemUnmap)                                                                                  \
    X(cuMemcpyDtoH_v2)                                                                             \
    X(cuMemcpyHtoD_v2)                                                                             \
    X(cuMemsetD8_v2)                                                                               \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleLoadData)                                                                            \
    X(cuStreamBeginCapture_v2)                                                                     \
    X(cuStreamCreate)                                                                              \
    X(cuStreamEndCapture)                                                                          \
    X(cuStreamSynchronize)

extern struct gpu {
#define GPU_DECLARE(name) __typeof__(name) *name;
    GPU_CALLS(GPU_DECLARE)
    GPU_DECLARE(cuFuncGetParamInfo) /* NULL before CUDA 12.4 */
#undef GPU_DECLARE
} gpu;

/* Fills in `gpu`. Returns NULL, or why it failed. */
const char *gpu_load(void);

/* Starts CUDA and makes the device's primary context current. With no such device, it takes the
 * first, and changes `*device`. */
CUresult gpu_start(int *device);

const char *gpu_error_name(CUresult error);

/* Complains that `step` gave the error, if it is one, and returns whether it is. */
bool gpu_failed(CUresult error, const char *step);
