/* Loads the patches of --thorough into a context, and puts them into a module. */
#include "record/journal.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "checks/thorough/instrument.h"
#include "checks/thorough/table.h"
#include "common/versions.h"
#include "evidence/variables.h"
#include "stacks/stacks.h"

extern const char embedded_access_fatbin[];

/* The same patches as CUDA 12 assembles them. Each is empty if the build had no such assembler. */
extern const char embedded_access_75[], embedded_access_80[], embedded_access_90[],
    embedded_access_100[], embedded_access_120[];

static const char *patches_for_cuda_12(const struct device *device)
{
    static const char *const cubins[] = {[7] = embedded_access_75,
                                         [8] = embedded_access_80,
                                         [9] = embedded_access_90,
                                         [10] = embedded_access_100,
                                         [12] = embedded_access_120};
    const char *cubin = (size_t)device->major < LENGTH(cubins) ? cubins[device->major] : NULL;
    return cubin && *cubin ? cubin : NULL;
}

void instrument_context(struct context *context)
{
    if (table_address(context))
        return;
    /* The API takes no green context. Its modules are the primary's, and so are their patches. */
    struct context *primary = context_get(context->primary);
    if (primary) {
        ENTER_CONTEXT(primary);
        instrument_context(primary);
        table_share(context, primary);
        return;
    }
    if (journal_header->driver_version < DRIVER_FIRST_WITH_ARGUMENTS)
        fatal("--thorough cannot run: it needs a driver for CUDA 12.4 or later");
    const char *older = patches_for_cuda_12(context->device);
    SanitizerResult result =
        SANITIZER(sanitizerAddPatches(embedded_access_fatbin, context->handle));
    if (result != SANITIZER_SUCCESS && older)
        result = SANITIZER(sanitizerAddPatches(older, context->handle));
    sanitizer_require(result, older ? "loading its patches"
                                    : "loading its patches, which in this build need CUDA 13");
    table_attach(context);
}

/* A shared or local access inside a closed library does not depend on the program's buffers, and
 * the matrix kernels are made of little else: patching them would take most of the run. */
static bool only_global_accesses(void)
{
    if (settings.kernel || !stacks_called_from_gpu_library(stacks_capture(STACK_CALL)))
        return false;
    journal_note(
        "In CUDA's and PyTorch's own kernels --thorough checked global memory only. Name one "
        "with --kernel to check its shared and local memory too.");
    return true;
}

/* A malloc that went unseen would leave its memory marked as freed. */
static bool sees_every_malloc(void)
{
    return !settings.kernel && !settings.skip_kernel;
}

/* Each check's patches do the work of those before it. */
static const char *for_checks(const char *bounds, const char *further, const char *races)
{
    return settings.checks & CHECK_RACES      ? races
           : settings.checks & CHECKS_PATCHED ? further
                                              : bounds;
}

void instrument_module(struct module *module, struct context *context)
{
    bool only_global = only_global_accesses(), heap = sees_every_malloc();
    bool init = settings.checks & CHECK_INIT, races = settings.checks & CHECK_RACES;
    const char *async_source = for_checks("gpuguard_async_source", "gpuguard_checked_async_source",
                                          "gpuguard_race_async_source");
    const char *async_copy = for_checks("gpuguard_async_copy", "gpuguard_checked_async_copy",
                                        "gpuguard_race_async_copy");
    const char *bulk_write = races ? "gpuguard_race_bulk_write" : "gpuguard_bulk_write";
    const char *shared = init ? "gpuguard_checked_shared" : "gpuguard_shared";
    const struct {
        const char *patch; /* or NULL */
        Sanitizer_InstructionId instruction;
        bool global;
    } patches[] = {
        {for_checks("gpuguard_global", "gpuguard_checked_global", "gpuguard_race_global"),
         SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, true},
        {only_global ? async_source : async_copy, SANITIZER_INSTRUCTION_MEMCPY_ASYNC, true},
        {races ? "gpuguard_race_bulk_read" : "gpuguard_bulk_read",
         SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED, true},
        {bulk_write, SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL, true},
        {bulk_write, SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_GLOBAL, true},
        {heap ? "gpuguard_malloc" : NULL, SANITIZER_INSTRUCTION_DEVICE_SIDE_MALLOC, true},
        {heap ? "gpuguard_malloc" : NULL, SANITIZER_INSTRUCTION_DEVICE_ALIGNED_MALLOC, true},
        {heap ? "gpuguard_free" : NULL, SANITIZER_INSTRUCTION_DEVICE_SIDE_FREE, true},
        {races  ? "gpuguard_race_enter"
         : init ? "gpuguard_fill_shared"
                : NULL,
         SANITIZER_INSTRUCTION_BLOCK_ENTER, false},
        {races ? "gpuguard_race_shared" : shared, SANITIZER_INSTRUCTION_SHARED_MEMORY_ACCESS,
         false},
        {"gpuguard_local", SANITIZER_INSTRUCTION_LOCAL_MEMORY_ACCESS, false},
        {races ? "gpuguard_block_barrier" : NULL, SANITIZER_INSTRUCTION_BARRIER, false},
        {races ? "gpuguard_warp_barrier" : NULL, SANITIZER_INSTRUCTION_SYNCWARP, false},
    };
    for (size_t i = 0; i < LENGTH(patches); i++) {
        if (!patches[i].patch || (only_global && !patches[i].global))
            continue;
        SanitizerResult result = SANITIZER(
            sanitizerPatchInstructions(patches[i].instruction, module->handle, patches[i].patch));
        if (result != SANITIZER_SUCCESS &&
            patches[i].instruction >= SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED)
            journal_note("--thorough did not check some bulk copies: this Sanitizer library is too "
                         "old to patch them. Point CUDA_HOME at a newer toolkit.");
        else
            sanitizer_require(result, "choosing instructions to patch");
    }
    sanitizer_require(SANITIZER(sanitizerPatchModule(module->handle)), "patching a module");
    module->patched = true;
    for (struct variable *each = module->variables; each && !only_global; each = each->next)
        variables_locate(each, module->handle);
    variables_track(module->variables, context);
}
