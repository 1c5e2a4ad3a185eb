/* Loads the patches of --thorough into a context, and puts them into a module. */
#include "journal/journal.h"

#include "heap/bounds.h"
#include "launch/thorough/instrument.h"
#include "launch/thorough/variables.h"
#include "stacks/stacks.h"

extern const char embedded_access_fatbin[], embedded_stack_top_fatbin[];

static void require(CUresult result, const char *doing)
{
    if (result != CUDA_SUCCESS)
        journal_die("--thorough failed while %s: CUDA error %d", doing, result);
}

static void measure_stack(struct context *context)
{
    CUmodule module;
    CUfunction kernel;
    uint32_t *top = &bounds_table->stack_top;
    struct lane *lane = lane_own(context);
    require(lane ? driver.cuModuleLoadData(&module, embedded_stack_top_fatbin) : CUDA_ERROR_UNKNOWN,
            "loading its kernel, which needs a CUDA 13 driver");
    require(driver.cuModuleGetFunction(&kernel, module, "gpuguard_stack_top"),
            "loading its kernel");
    require(driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, lane->key.stream, (void *[]){&top},
                                  NULL),
            "starting its kernel");
    require(driver.cuStreamSynchronize(lane->key.stream), "running its kernel");
}

/* The table is pinned by one context, and has to be again when that one has gone. */
void instrument_context(struct context *context)
{
    static struct context *pinner;
    if (!pinner || pinner->ended) {
        require(
            driver.cuMemHostRegister_v2(bounds_table, round_up(sizeof *bounds_table, 4 * KIB),
                                        CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
            "pinning its table");
        pinner = context;
    }
    if (context->has_patches)
        return;
    sanitizer_require(sanitizer.sanitizerAddPatches(embedded_access_fatbin, context->handle),
                      "loading its patches");
    measure_stack(context);
    context->has_patches = true;
}

/* A shared or local access inside a closed library does not depend on the program's buffers, and
 * the matrix kernels are made of little else: patching them would take most of the run. */
static bool only_global_accesses(void)
{
    static const char *const libraries[] = {"libcublas", "libcudnn", "libcusolver",  "libcusparse",
                                            "libcufft",  "libnccl",  "libtorch_cuda"};
    if (settings.kernel ||
        !stacks_called_from(stacks_capture(STACK_CALL), libraries, LENGTH(libraries)))
        return false;
    journal_note(
        "In CUDA's and PyTorch's own kernels --thorough checked global memory only. Name one "
        "with --kernel to check its shared and local memory too.");
    return true;
}

void instrument_module(struct module *module, struct context *context)
{
    bool only_global = only_global_accesses();
    const struct {
        const char *patch;
        Sanitizer_InstructionId instruction;
        bool global;
    } patches[] = {
        {"gpuguard_global", SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, true},
        {only_global ? "gpuguard_async_source" : "gpuguard_async_copy",
         SANITIZER_INSTRUCTION_MEMCPY_ASYNC, true},
        {"gpuguard_bulk_read", SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED, true},
        {"gpuguard_bulk_write", SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL, true},
        {"gpuguard_bulk_write", SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_GLOBAL, true},
        {"gpuguard_shared", SANITIZER_INSTRUCTION_SHARED_MEMORY_ACCESS, false},
        {"gpuguard_local", SANITIZER_INSTRUCTION_LOCAL_MEMORY_ACCESS, false},
    };
    for (size_t i = 0; i < LENGTH(patches); i++) {
        if (patches[i].global || !only_global)
            sanitizer_require(sanitizer.sanitizerPatchInstructions(
                                  patches[i].instruction, module->handle, patches[i].patch),
                              "choosing instructions to patch");
    }
    sanitizer_require(sanitizer.sanitizerPatchModule(module->handle), "patching a module");
    module->patched = true;
    if (!only_global)
        variables_track(module->variables, module->handle, context);
}
