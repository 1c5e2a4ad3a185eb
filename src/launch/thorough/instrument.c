/* Loads the patches of --thorough into a context, and puts them into a module. */
#include "journal/journal.h"

#include "driver/platform.h"
#include "launch/thorough/instrument.h"
#include "launch/thorough/table.h"
#include "launch/thorough/variables.h"
#include "stacks/stacks.h"

extern const char embedded_access_fatbin[];

void instrument_context(struct context *context)
{
    if (context->table)
        return;
    sanitizer_require(sanitizer.sanitizerAddPatches(embedded_access_fatbin, context->handle),
                      "loading its patches");
    table_attach(context);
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
