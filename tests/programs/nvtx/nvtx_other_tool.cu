// The user's own NVTX tool gets its ranges, and the memory annotations too if it asks for them.
// This file is built as both the program and that tool.
// variant ranges: kind=out-of-bounds access=write size=400 offset=400 error=1
// variant memory: note="took them"
#include "annotations.h"

#define TOOL extern "C" __attribute__((visibility("default"))) int

enum { DEPTH = 42, HEAP = 0x1234 };

static int push_range(const char *)
{
    return DEPTH;
}

static nvtxMemHeapHandle_t register_heap(nvtxDomainHandle_t, const nvtxMemHeapDesc_t *)
{
    return (nvtxMemHeapHandle_t)HEAP;
}

TOOL InitializeInjectionNvtx2(NvtxGetExportTableFunc_t table_of)
{
    NvtxFunctionTable slots;
    unsigned count;
    ((const NvtxExportTableCallbacks *)table_of(NVTX_ETID_CALLBACKS))
        ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &slots, &count);
    *slots[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push_range;
    return 1;
}

TOOL InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *extension)
{
    setenv("TOOL_WAS_ASKED", "yes", 1);
    if (getenv("TOOL_WANTS_MEMORY"))
        extension->segments->functionSlots[NVTX3EXT_CBID_nvtxMemHeapRegister] =
            (intptr_t)register_heap;
    return 1;
}

static void run(bool bug)
{
    // As a profiler does that starts late, and gives way to a tool that is there already.
    CHECK(cudaFree(nullptr));
    char path[4096];
    snprintf(path, sizeof path, "%s.so", program_path);
    setenv("NVTX_INJECTION64_PATH", path, 0);
    if (variant("memory"))
        setenv("TOOL_WANTS_MEMORY", "yes", 1);

    nvtxMemHeapHandle_t heap;
    int *pool = new_pool(&heap);
    EXPECT(nvtxRangePushA("step") == DEPTH && getenv("TOOL_WAS_ASKED"));
    EXPECT((heap == (nvtxMemHeapHandle_t)HEAP) == variant("memory"));
    add_region(heap, pool, 400);                 // @alloc
    CHECK(cudaMemset(pool, 0, bug ? 404 : 400)); // @call
}
