/* A stand-in for the part of the CUDA runtime that the test programs use, over the driver API.
 * The two share their handles, and the numbers of the errors that matter here. */
#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include "../kernel.h"

#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAX_DEVICES = 8 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext primaries[MAX_DEVICES];
static _Thread_local int device;
static _Thread_local cudaError_t last_error;

static CUresult find_primary(CUcontext *context, int ordinal)
{
    if (ordinal < 0 || ordinal >= MAX_DEVICES)
        return CUDA_ERROR_INVALID_DEVICE;
    CUresult error = CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    if (!primaries[ordinal])
        error = cuInit(0) ?: cuDevicePrimaryCtxRetain(&primaries[ordinal], ordinal);
    *context = primaries[ordinal];
    pthread_mutex_unlock(&lock);
    return error;
}

static CUresult bind(void)
{
    CUcontext wanted, current;
    return find_primary(&wanted, device)
               ?: cuCtxGetCurrent(&current) ?: wanted == current ? 0 : cuCtxSetCurrent(wanted);
}

static cudaError_t remember(CUresult error)
{
    if (error && error != CUDA_ERROR_NOT_READY)
        last_error = (cudaError_t)error;
    return (cudaError_t)error;
}

#define RUNTIME(name, parameters, result)                                                          \
    cudaError_t name parameters                                                                    \
    {                                                                                              \
        return remember(bind() ?: (result));                                                       \
    }
#define ADDRESS(pointer) ((CUdeviceptr)(pointer))
#define OUT(pointer) ((CUdeviceptr *)(pointer))

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    return remember(cuInit(0) ?: cuDeviceGetCount(count));
}

/* Like the real one, it makes no context current. */
cudaError_t cudaGetDevice(int *ordinal)
{
    *ordinal = device;
    return remember(cuInit(0));
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int ordinal)
{
    *properties = (struct cudaDeviceProp){0};
    return remember(cuDeviceTotalMem(&properties->totalGlobalMem, ordinal));
}

cudaError_t cudaSetDevice(int ordinal)
{
    device = ordinal;
    return remember(bind());
}

static CUresult reset(void)
{
    pthread_mutex_lock(&lock);
    primaries[device] = NULL;
    pthread_mutex_unlock(&lock);
    return cuDevicePrimaryCtxReset(device) ?: cuDevicePrimaryCtxRelease(device);
}

static CUresult set_peer(int ordinal, bool enable)
{
    CUcontext peer;
    return find_primary(&peer, ordinal)
               ?: enable ? cuCtxEnablePeerAccess(peer, 0)
                         : cuCtxDisablePeerAccess(peer);
}

RUNTIME(cudaDeviceReset, (void), reset())
RUNTIME(cudaDeviceSynchronize, (void), cuCtxSynchronize())
RUNTIME(cudaDeviceEnablePeerAccess, (int peer, unsigned flags),
        flags ? CUDA_ERROR_INVALID_VALUE : set_peer(peer, true))
RUNTIME(cudaDeviceDisablePeerAccess, (int peer), set_peer(peer, false))

static CUresult create_pool(cudaMemPool_t *pool, const struct cudaMemPoolProps *wanted)
{
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, wanted->location.id}};
    return cuMemPoolCreate(pool, &properties);
}

static CUresult open_shared(void **address, const cudaIpcMemHandle_t *handle, unsigned flags)
{
    CUipcMemHandle same;
    memcpy(&same, handle, sizeof same);
    return cuIpcOpenMemHandle(OUT(address), same, flags);
}

RUNTIME(cudaMemGetInfo, (size_t * available, size_t *total), cuMemGetInfo(available, total))
RUNTIME(cudaMalloc, (void **address, size_t size), cuMemAlloc(OUT(address), size))
RUNTIME(cudaMallocPitch, (void **address, size_t *pitch, size_t width, size_t height),
        cuMemAllocPitch(OUT(address), pitch, width, height, 4))
RUNTIME(cudaMallocManaged, (void **address, size_t size, unsigned flags),
        cuMemAllocManaged(OUT(address), size, flags))
RUNTIME(cudaMallocAsync, (void **address, size_t size, cudaStream_t stream),
        cuMemAllocAsync(OUT(address), size, stream))
RUNTIME(cudaMallocFromPoolAsync,
        (void **address, size_t size, cudaMemPool_t pool, cudaStream_t stream),
        cuMemAllocFromPoolAsync(OUT(address), size, pool, stream))
RUNTIME(cudaMallocHost, (void **address, size_t size), cuMemAllocHost(address, size))
RUNTIME(cudaHostAlloc, (void **address, size_t size, unsigned flags),
        cuMemHostAlloc(address, size, flags))
RUNTIME(cudaFree, (void *address), address ? cuMemFree(ADDRESS(address)) : CUDA_SUCCESS)
RUNTIME(cudaFreeAsync, (void *address, cudaStream_t stream),
        cuMemFreeAsync(ADDRESS(address), stream))
RUNTIME(cudaFreeHost, (void *address), cuMemFreeHost(address))
RUNTIME(cudaHostRegister, (void *address, size_t size, unsigned flags),
        cuMemHostRegister(address, size, flags))
RUNTIME(cudaHostUnregister, (void *address), cuMemHostUnregister(address))
RUNTIME(cudaHostGetFlags, (unsigned *flags, void *address), cuMemHostGetFlags(flags, address))
RUNTIME(cudaHostGetDevicePointer, (void **mapped, void *address, unsigned flags),
        cuMemHostGetDevicePointer(OUT(mapped), address, flags))
RUNTIME(cudaDeviceGetDefaultMemPool, (cudaMemPool_t * pool, int ordinal),
        cuDeviceGetDefaultMemPool(pool, ordinal))
RUNTIME(cudaMemPoolCreate, (cudaMemPool_t * pool, const struct cudaMemPoolProps *properties),
        create_pool(pool, properties))
RUNTIME(cudaMemPoolGetAttribute, (cudaMemPool_t pool, enum cudaMemPoolAttr which, void *value),
        cuMemPoolGetAttribute(pool, (CUmemPool_attribute)which, value))
RUNTIME(cudaIpcGetMemHandle, (cudaIpcMemHandle_t * handle, void *address),
        cuIpcGetMemHandle((CUipcMemHandle *)handle, ADDRESS(address)))
RUNTIME(cudaIpcOpenMemHandle, (void **address, cudaIpcMemHandle_t handle, unsigned flags),
        open_shared(address, &handle, flags))
RUNTIME(cudaIpcCloseMemHandle, (void *address), cuIpcCloseMemHandle(ADDRESS(address)))

static CUresult copy_peer(void *to, int to_device, const void *from, int from_device, size_t size)
{
    CUcontext receiver, sender;
    return find_primary(&receiver, to_device)
               ?: find_primary(&sender, from_device)
               ?: cuMemcpyPeer(ADDRESS(to), receiver, ADDRESS(from), sender, size);
}

static CUmemorytype memory_type(enum cudaMemcpyKind kind, enum cudaMemcpyKind host_if)
{
    if (kind == cudaMemcpyDefault)
        return CU_MEMORYTYPE_UNIFIED;
    return kind == host_if || kind == cudaMemcpyHostToHost ? CU_MEMORYTYPE_HOST
                                                           : CU_MEMORYTYPE_DEVICE;
}

#define ENDS(to, to_pitch, from, from_pitch, kind)                                                 \
    .srcMemoryType = memory_type(kind, cudaMemcpyHostToDevice), .srcHost = (from),                 \
    .srcDevice = ADDRESS(from), .srcPitch = (from_pitch),                                          \
    .dstMemoryType = memory_type(kind, cudaMemcpyDeviceToHost), .dstHost = (to),                   \
    .dstDevice = ADDRESS(to), .dstPitch = (to_pitch)
#define ROWS_PARAMETERS                                                                            \
    void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,   \
        enum cudaMemcpyKind kind
#define ROWS                                                                                       \
    (&(CUDA_MEMCPY2D){ENDS(to, to_pitch, from, from_pitch, kind), .WidthInBytes = width,           \
                      .Height = height})

static CUresult copy_3d(const struct cudaMemcpy3DParms *copy)
{
    struct cudaPitchedPtr to = copy->dstPtr, from = copy->srcPtr;
    return cuMemcpy3D(&(CUDA_MEMCPY3D){ENDS(to.ptr, to.pitch, from.ptr, from.pitch, copy->kind),
                                       .srcHeight = from.ysize, .dstHeight = to.ysize,
                                       .WidthInBytes = copy->extent.width,
                                       .Height = copy->extent.height, .Depth = copy->extent.depth});
}

#define BY_KIND(suffix, ...)                                                                       \
    (kind == cudaMemcpyHostToDevice   ? cuMemcpyHtoD##suffix(ADDRESS(to), from, __VA_ARGS__)       \
     : kind == cudaMemcpyDeviceToHost ? cuMemcpyDtoH##suffix(to, ADDRESS(from), __VA_ARGS__)       \
     : kind == cudaMemcpyDeviceToDevice                                                            \
         ? cuMemcpyDtoD##suffix(ADDRESS(to), ADDRESS(from), __VA_ARGS__)                           \
         : cuMemcpy##suffix(ADDRESS(to), ADDRESS(from), __VA_ARGS__))

RUNTIME(cudaMemcpy, (void *to, const void *from, size_t size, enum cudaMemcpyKind kind),
        BY_KIND(, size))
RUNTIME(cudaMemcpyAsync,
        (void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream),
        BY_KIND(Async, size, stream))
RUNTIME(cudaMemcpyPeer, (void *to, int to_device, const void *from, int from_device, size_t size),
        copy_peer(to, to_device, from, from_device, size))
RUNTIME(cudaMemcpyBatchAsync,
        (void *const *to, const void *const *from, const size_t *sizes, size_t count,
         struct cudaMemcpyAttributes *attributes, size_t *firsts, size_t attribute_count,
         cudaStream_t stream),
        cuMemcpyBatchAsync(OUT(to), OUT(from), (size_t *)sizes, count,
                           (CUmemcpyAttributes *)attributes, firsts, attribute_count, stream))
RUNTIME(cudaMemcpy2D, (ROWS_PARAMETERS), cuMemcpy2DUnaligned(ROWS))
RUNTIME(cudaMemcpy2DAsync, (ROWS_PARAMETERS, cudaStream_t stream), cuMemcpy2DAsync(ROWS, stream))
RUNTIME(cudaMemcpy3D, (const struct cudaMemcpy3DParms *copy), copy_3d(copy))
RUNTIME(cudaMemset, (void *to, int value, size_t size), cuMemsetD8(ADDRESS(to), value, size))
RUNTIME(cudaMemsetAsync, (void *to, int value, size_t size, cudaStream_t stream),
        cuMemsetD8Async(ADDRESS(to), value, size, stream))
RUNTIME(cudaMemset2D, (void *to, size_t pitch, int value, size_t width, size_t height),
        cuMemsetD2D8(ADDRESS(to), pitch, value, width, height))

RUNTIME(cudaStreamCreateWithFlags, (cudaStream_t * stream, unsigned flags),
        cuStreamCreate(stream, flags))
RUNTIME(cudaStreamCreateWithPriority, (cudaStream_t * stream, unsigned flags, int priority),
        priority ? CUDA_ERROR_INVALID_VALUE : cuStreamCreate(stream, flags))
RUNTIME(cudaDeviceGetStreamPriorityRange, (int *least, int *greatest), (*least = *greatest = 0))
RUNTIME(cudaStreamDestroy, (cudaStream_t stream), cuStreamDestroy(stream))
RUNTIME(cudaStreamSynchronize, (cudaStream_t stream), cuStreamSynchronize(stream))
RUNTIME(cudaStreamQuery, (cudaStream_t stream), cuStreamQuery(stream))
RUNTIME(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
        cuStreamWaitEvent(stream, event, flags))
RUNTIME(cudaStreamAddCallback,
        (cudaStream_t stream, cudaStreamCallback_t callback, void *data, unsigned flags),
        cuStreamAddCallback(stream, (CUstreamCallback)callback, data, flags))
RUNTIME(cudaLaunchHostFunc, (cudaStream_t stream, cudaHostFn_t function, void *data),
        cuLaunchHostFunc(stream, function, data))
RUNTIME(cudaEventCreate, (cudaEvent_t * event), cuEventCreate(event, 0))
RUNTIME(cudaEventCreateWithFlags, (cudaEvent_t * event, unsigned flags),
        cuEventCreate(event, flags))
RUNTIME(cudaEventDestroy, (cudaEvent_t event), cuEventDestroy(event))
RUNTIME(cudaEventQuery, (cudaEvent_t event), cuEventQuery(event))
RUNTIME(cudaEventElapsedTime, (float *milliseconds, cudaEvent_t start, cudaEvent_t end),
        cuEventElapsedTime(milliseconds, start, end))
RUNTIME(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), cuEventRecord(event, stream))
RUNTIME(cudaEventSynchronize, (cudaEvent_t event), cuEventSynchronize(event))

static struct sim_kernel *kernels;

__attribute__((visibility("default"))) struct sim_kernel *sim_register(struct sim_kernel *kernel)
{
    /* The build links each program again as a library. Under qemu a program has a suffix. */
    char program[SIM_TEXT_SIZE / 2] = "";
    (void)!readlink("/proc/self/exe", program, sizeof program - 1);
    *strchrnul(basename(program), '.') = '\0';
    snprintf(kernel->text, sizeof kernel->text, SIM_KERNEL_MAGIC "%s %s.kernels.so", kernel->name,
             program);
    pthread_mutex_lock(&lock);
    kernel->next = kernels;
    kernels = kernel;
    pthread_mutex_unlock(&lock);
    return kernel;
}

__attribute__((visibility("default"))) const struct sim_kernel *sim_registered(const char *name)
{
    const struct sim_kernel *kernel = kernels;
    while (kernel && strcmp(kernel->name, name) != 0)
        kernel = kernel->next;
    return kernel;
}

/* As the real runtime does, this launches a CUkernel, and loads them all when one is first used. */
static CUfunction function_of(const void *kernel)
{
    CUlibrary library;
    pthread_mutex_lock(&lock);
    for (struct sim_kernel *code = kernels; code && !code->handle; code = code->next) {
        if (!cuLibraryLoadData(&library, code, NULL, NULL, 0, NULL, NULL, 0))
            cuLibraryGetKernel((CUkernel *)&code->handle, library, code->name);
    }
    pthread_mutex_unlock(&lock);
    return ((const struct sim_kernel *)kernel)->handle;
}

#define XYZ(size) (size).x, (size).y, (size).z
#define NODE(launch)                                                                               \
    (&(CUDA_KERNEL_NODE_PARAMS){function_of((launch)->func), XYZ((launch)->gridDim),               \
                                XYZ((launch)->blockDim), (launch)->sharedMemBytes,                 \
                                (launch)->kernelParams, (launch)->extra, NULL, NULL})

RUNTIME(cudaLaunchKernel,
        (const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
         cudaStream_t stream),
        cuLaunchKernel(function_of(kernel), XYZ(grid), XYZ(block), shared, stream, arguments, NULL))
RUNTIME(cudaLaunchKernelExC,
        (const cudaLaunchConfig_t *config, const void *kernel, void **arguments),
        cuLaunchKernelEx(&(CUlaunchConfig){XYZ(config->gridDim), XYZ(config->blockDim),
                                           config->dynamicSmemBytes, config->stream,
                                           (CUlaunchAttribute *)config->attrs, config->numAttrs},
                         function_of(kernel), arguments, NULL))
RUNTIME(cudaStreamBeginCapture, (cudaStream_t stream, enum cudaStreamCaptureMode mode),
        cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode))
RUNTIME(cudaStreamIsCapturing, (cudaStream_t stream, enum cudaStreamCaptureStatus *status),
        cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)status))
RUNTIME(cudaStreamGetCaptureInfo,
        (cudaStream_t stream, enum cudaStreamCaptureStatus *status, unsigned long long *id,
         cudaGraph_t *graph, const cudaGraphNode_t **frontier, const cudaGraphEdgeData **edges,
         size_t *count),
        cuStreamGetCaptureInfo(stream, (CUstreamCaptureStatus *)status, (cuuint64_t *)id, graph,
                               frontier, (const CUgraphEdgeData **)edges, count))
RUNTIME(cudaThreadExchangeStreamCaptureMode, (enum cudaStreamCaptureMode * mode),
        cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode))
RUNTIME(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t *graph),
        cuStreamEndCapture(stream, graph))
RUNTIME(cudaGraphCreate, (cudaGraph_t * graph, unsigned flags), cuGraphCreate(graph, flags))
RUNTIME(cudaGraphDestroy, (cudaGraph_t graph), cuGraphDestroy(graph))
RUNTIME(cudaGraphGetNodes, (cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count),
        cuGraphGetNodes(graph, nodes, count))
RUNTIME(cudaGraphAddKernelNode,
        (cudaGraphNode_t * node, cudaGraph_t graph, const cudaGraphNode_t *after, size_t count,
         const struct cudaKernelNodeParams *launch),
        cuGraphAddKernelNode(node, graph, after, count, NODE(launch)))
RUNTIME(cudaGraphAddChildGraphNode,
        (cudaGraphNode_t * node, cudaGraph_t graph, const cudaGraphNode_t *after, size_t count,
         cudaGraph_t child),
        cuGraphAddChildGraphNode(node, graph, after, count, child))
RUNTIME(cudaGraphKernelNodeSetParams,
        (cudaGraphNode_t node, const struct cudaKernelNodeParams *launch),
        cuGraphKernelNodeSetParams(node, NODE(launch)))
RUNTIME(cudaGraphInstantiate,
        (cudaGraphExec_t * executable, cudaGraph_t graph, unsigned long long flags),
        cuGraphInstantiate(executable, graph, flags))
RUNTIME(cudaGraphExecKernelNodeSetParams,
        (cudaGraphExec_t executable, cudaGraphNode_t node,
         const struct cudaKernelNodeParams *launch),
        cuGraphExecKernelNodeSetParams(executable, node, NODE(launch)))
RUNTIME(cudaGraphExecUpdate,
        (cudaGraphExec_t executable, cudaGraph_t graph, cudaGraphExecUpdateResultInfo *outcome),
        cuGraphExecUpdate(executable, graph, (CUgraphExecUpdateResultInfo *)outcome))
RUNTIME(cudaGraphLaunch, (cudaGraphExec_t executable, cudaStream_t stream),
        cuGraphLaunch(executable, stream))
RUNTIME(cudaGraphExecDestroy, (cudaGraphExec_t executable), cuGraphExecDestroy(executable))
