/* Driver calls that are newer than CUDA 13.0, the oldest toolkit that builds gpuguard. A program
 * that was built with a newer one can make them, so they have to be hooked all the same. */
#pragma once

#define DECLARE_PAIR(name, parameters)                                                             \
    CUresult name parameters;                                                                      \
    CUresult name##_ptsz parameters

#if CUDA_VERSION < 13020
typedef struct CUstreamCigCaptureParams_st CUstreamCigCaptureParams;
DECLARE_PAIR(cuStreamBeginCaptureToCig, (CUstream stream, CUstreamCigCaptureParams *how));
DECLARE_PAIR(cuStreamEndCaptureToCig, (CUstream stream));
DECLARE_PAIR(cuLaunchHostFunc_v2, (CUstream stream, CUhostFn function, void *data, unsigned mode));
DECLARE_PAIR(cuMemcpyWithAttributesAsync, (CUdeviceptr target, CUdeviceptr source, size_t size,
                                           CUmemcpyAttributes *attributes, CUstream stream));
DECLARE_PAIR(cuMemcpy3DWithAttributesAsync,
             (CUDA_MEMCPY3D_BATCH_OP * copy, unsigned long long flags, CUstream stream));
#endif

#if CUDA_VERSION < 13030
typedef void (*CUgraphRecaptureCallback)(void);
DECLARE_PAIR(cuStreamBeginRecaptureToGraph,
             (CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
              CUgraphRecaptureCallback callback, void *data));
#endif

#if CUDA_VERSION < 13040
CUresult cuGraphAddNode_v3(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *shape);
CUresult cuGraphNodeSetParams_v2(CUgraphNode node, CUgraphNodeParams *shape);
#endif

#if CUDA_VERSION < 13050
typedef enum { CU_TENSOR_MAP_ALLOC_CLASS_SMALL = 1 } CUtensorMapAllocClass;
CUresult cuTensorMapSetAllocationClass(CUtensorMap *map, CUtensorMapAllocClass wanted,
                                       CUtensorMapAllocClass *given);
#endif
