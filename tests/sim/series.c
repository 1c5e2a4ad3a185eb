/* What differs between driver series and GPUs: which calls exist, and those after CUDA 13.0. */
#include "sim.h"

/* Bit 85 of a tensor map. A Blackwell copy with it may touch 128 KiB from the tensor's base. */
#define WIDE_WINDOW (UINT64_C(1) << 21)

/* Only the calls that gpuguard has to do without, or that only a newer program makes. */
int series_first_version(const char *symbol)
{
    static const struct {
        const char *prefix;
        int version;
    } additions[] = {
        {"cuCoredump", 12010},
        {"cuFuncGetName", 12030},
        {"cuKernelGetName", 12030},
        {"cuGraphGetEdges_v2", 12030},
        {"cuGraphNodeGetDependencies_v2", 12030},
        {"cuGraphRemoveDependencies_v2", 12030},
        {"cuStreamGetCaptureInfo_v3", 12030},
        {"cuFuncGetParamInfo", 12040},
        {"cuKernelGetParamInfo", 12040},
        {"cuFuncLoad", 12040},
        {"cuModuleGetFunctionCount", 12040},
        {"cuModuleEnumerateFunctions", 12040},
        {"cuGreenCtx", 12040},
        {"cuCtxFromGreenCtx", 12040},
        {"cuStreamGetGreenCtx", 12040},
        {"cuLaunchHostFunc_v2", 13020},
        {"cuMemcpyWithAttributesAsync", 13020},
        {"cuMemcpy3DWithAttributesAsync", 13020},
        {"cuStreamBeginCaptureToCig", 13020},
        {"cuStreamEndCaptureToCig", 13020},
        {"cuStreamBeginRecaptureToGraph", 13030},
        {"cuGraphAddNode_v3", 13040},
        {"cuGraphNodeSetParams_v2", 13040},
        {"cuTensorMapSetAllocationClass", 13050},
    };
    for (size_t i = 0; i < sizeof additions / sizeof *additions; i++) {
        if (strncmp(symbol, additions[i].prefix, strlen(additions[i].prefix)) == 0)
            return additions[i].version;
    }
    return 1;
}

static void set_window(CUtensorMap *map, bool wide)
{
    if (settings.major >= 10)
        map->opaque[1] = wide ? map->opaque[1] | WIDE_WINDOW : map->opaque[1] & ~WIDE_WINDOW;
}

/* Before Blackwell that bit means something else, and is set here to show if it gets cleared. */
API(cuTensorMapEncodeTiled,
    (CUtensorMap * map, IGNORE CUtensorMapDataType type, IGNORE cuuint32_t rank, void *base,
     IGNORE const cuuint64_t *sizes, IGNORE const cuuint64_t *strides, IGNORE const cuuint32_t *box,
     IGNORE const cuuint32_t *steps, IGNORE CUtensorMapInterleave interleave,
     IGNORE CUtensorMapSwizzle swizzle, IGNORE CUtensorMapL2promotion promotion,
     IGNORE CUtensorMapFloatOOBfill fill),
    context_check() ?: ANSWER(map, ((CUtensorMap){{(uintptr_t)base, WIDE_WINDOW}})))
API(cuTensorMapSetAllocationClass,
    (CUtensorMap * map, CUtensorMapAllocClass wanted, CUtensorMapAllocClass *given),
    context_check() ?: DO(set_window(map, wanted != CU_TENSOR_MAP_ALLOC_CLASS_SMALL))
        ?: given ? ANSWER(given, wanted) : CUDA_SUCCESS)

API_PTSZ(cuStreamBeginCaptureToCig, (CUstream stream, IGNORE CUstreamCigCaptureParams *how),
         stream_find(&stream) ?: DO(stream->feeds_graphics = true))
API_PTSZ(cuStreamEndCaptureToCig, (CUstream stream),
         stream_find(&stream) ?: DO(stream->feeds_graphics = false))
