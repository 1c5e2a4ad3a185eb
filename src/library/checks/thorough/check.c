/* Patches modules, and tells the patches about each kernel. */

#include "checks/check.h"
#include "base/fatal.h"
#include "base/platform.h"
#include "checks/checked/closed.h"
#include "checks/thorough/instrument.h"
#include "checks/thorough/table.h"
#include "common/image.h"
#include "evidence/accesses.h"
#include "evidence/ordering.h"
#include "heap/bounds.h"
#include "model/code.h"
#include "model/selection.h"
#include "record/journal.h"

#include <stdlib.h>
#include <utlist.h>

enum { FIRST_ARCHITECTURE_WITH_LOW_RESERVE = 9, ALL_SHARED_MEMORY = 1 << 25 };

struct known_function {
    struct function_key {
        CUfunction handle; /* as the program gave it, so perhaps a CUkernel */
        uint64_t context;  /* its serial number */
    } key;
    CUfunction function;
    struct module *module;
    struct patched_function patched;
    struct access_kernel *data;
    bool described; /* to the module's patches */
    struct known_function *sibling;
    UT_hash_handle hh;
};

static struct known_function *functions;

static void free_unloaded_modules(void)
{
    struct module *unloaded = sanitizer_take_unloaded(), *module, *next_module;
    if (unloaded)
        accesses_collect();
    LL_FOREACH_SAFE2 (unloaded, module, next_module, next_unloaded) {
        struct known_function *known, *next;
        LL_FOREACH_SAFE2 (module->functions, known, next, sibling) {
            if (known->data)
                accesses_withdraw(known->data, &known->patched);
            /* NOLINTNEXTLINE(clang-analyzer-*): it is in the table */
            HASH_DEL(functions, known);
            kernel_drop(known->patched.kernel);
            free(known);
        }
        free(module->cubin);
        free(module);
    }
}

/* NULL if the driver does not know the handle. */
static struct known_function *find(CUfunction handle, struct kernel *kernel,
                                   struct context *context)
{
    free_unloaded_modules();
    struct function_key key = {handle, context->serial};
    struct known_function *known;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): uthash */
    HASH_FIND(hh, functions, &key, sizeof key, known);
    if (known)
        return known;

    CUmodule module;
    CUfunction function = handle;
    if (!driver_locate_function(&function, &module))
        return NULL;
    known = calloc_or_die(1, sizeof *known);
    known->key = key;
    known->function = function;
    known->module = sanitizer_module(module);
    known->patched.kernel = kernel_hold(kernel);
    LL_PREPEND2(known->module->functions, known, sibling);
    HASH_ADD(hh, functions, key, sizeof key, known);
    return known;
}

static void enrol(struct known_function *known, const struct device *device)
{
    struct patched_function *patched = &known->patched;
    DRIVER(cuFuncLoad(known->function));
    int shared = driver_function_attribute(known->function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    int reserved = driver_device_attribute(device->ordinal,
                                           CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
    bool touches_shared = settings.checks & (CHECK_INIT | CHECK_RACES);
    SANITIZER(sanitizerGetFunctionPcAndSize(known->module->handle, patched->kernel->name,
                                            &patched->pc, &patched->size));
    patched->cubin = known->module->cubin;
    patched->cubin_size = known->module->cubin_size;
    patched->code = (struct machine_code){.major = device->major};
    if (settings.checks & CHECKS_OF_ACCESSES) {
        patched->code.size = patched->cubin_size;
        patched->code.bytes =
            image_kernel_code(patched->cubin, patched->kernel->name, &patched->code.size);
    }
    bool is_open = settings.checks & (CHECK_RACES | CHECK_STREAMS) &&
                   !closed_kernel(patched->kernel->name, NULL);
    patched->kernel->triggers = is_open && ordering_has_trigger(patched->code);
    known->data = accesses_enrol(patched);
    struct access_kernel data = {
        .shared_base =
            device->major >= FIRST_ARCHITECTURE_WITH_LOW_RESERVE ? (uint16_t)reserved : 0,
        .reaches_shared =
            touches_shared &&
            !driver_function_attribute(known->function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
        .is_shadowed = is_open && settings.checks & CHECK_RACES &&
                       patched->size / ACCESS_INSTRUCTION_BYTES < ACCESS_SHADOWED_INSTRUCTIONS &&
                       ordering_is_by_barriers(patched->code),
        .shared_bytes = (uint32_t)shared,
        .code_bytes = (uint32_t)patched->size,
        .pc = patched->pc};
    if (accesses_is_shared(known->data)) {
        data = (struct access_kernel){.shared_bytes = ALL_SHARED_MEMORY};
        journal_note("--thorough did not check the shared memory of some kernels: the process has "
                     "more than %d.",
                     ACCESS_KERNELS - 1);
    }
    *known->data = data;
    bounds_mark_changed(&known->data->shared_base);
    bounds_mark_changed(&known->data->pc);
}

/* The driver raises the limit by itself for a kernel whose own frame is larger. */
static void update_stack_size(const struct known_function *known)
{
    size_t limit = 0;
    int frame = driver_function_attribute(known->function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
    DRIVER(cuCtxGetLimit(&limit, CU_LIMIT_STACK_SIZE));
    uint32_t bytes = (uint32_t)most(limit, (uint64_t)frame);
    if (known->data->stack_bytes == bytes || accesses_is_shared(known->data))
        return;
    known->data->stack_bytes = bytes;
    bounds_mark_changed(&known->data->stack_bytes);
}

/* In a cluster, a block's shared memory has addresses that the patches do not work out. */
static void spare_cluster(const struct known_function *known, const struct launch_call *call)
{
    for (uint32_t i = 0; known->data->reaches_shared && i < call->attribute_count; i++) {
        if (call->attributes[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
            known->data->reaches_shared = 0;
            bounds_mark_changed(&known->data->reaches_shared);
        }
    }
}

/* Every kernel of a patched module needs this, chosen or not, or in a graph it could be handed
 * another's data. */
static void describe(struct known_function *known, struct context *context)
{
    instrument_context(context);
    if (!known->patched.kernel->selected)
        DRIVER(cuFuncLoad(known->function));
    else if (!known->data)
        enrol(known, context->device);
    uint64_t offset = (uintptr_t)known->data - (uintptr_t)bounds_table;
    const void *data =
        known->data ? (void *)(table_address(context) + offset + ACCESS_SEAL) : bounds_table;
    sanitizer_require(SANITIZER(sanitizerSetCallbackData(known->function, data)),
                      "describing a kernel");
    known->described = true;
}

/* If the driver will not say, it may hold one. */
static bool holds_a_chosen_kernel(const struct module *module)
{
    unsigned count = 0;
    bool found = DRIVER(cuModuleGetFunctionCount(&count, module->handle)) != CUDA_SUCCESS;
    CUfunction *all = calloc_or_die(count, sizeof(CUfunction));
    found = found || DRIVER(cuModuleEnumerateFunctions(all, count, module->handle)) != CUDA_SUCCESS;
    for (unsigned i = 0; i < count && !found; i++) {
        const char *name;
        found = DRIVER(cuFuncGetName(&name, all[i])) != CUDA_SUCCESS || kernel_name_selected(name);
    }
    free(all);
    return found;
}

/* A kernel that is queued or in an executable graph dies of an illegal instruction if its module is
 * patched under it. So a module's first kernel settles that for good. */
static bool set_up(struct known_function *known, const struct launch_call *call,
                   struct context *context)
{
    struct module *module = known->module;
    bool selected = known->patched.kernel->selected;
    if (!module->settled && (selected || holds_a_chosen_kernel(module))) {
        instrument_context(context);
        if (selected)
            enrol(known, context->device);
        instrument_module(module, context);
    }
    module->settled = true;
    if (module->patched && !known->described)
        describe(known, context);
    if (!known->data)
        return false;
    update_stack_size(known);
    spare_cluster(known, call);
    return true;
}

static void patch_kernel(void *data)
{
    struct work *work = data;
    struct known_function *known = find(work->call->function, work->kernel, work->context);
    work->patched = known && set_up(known, work->call, work->context);
}

/* The API wants its callers to take turns. */
static void patch(struct work *work)
{
    if (work->kernel)
        code_change(work->context, patch_kernel, work);
    table_pin(work->context);
}

static void update_table(struct work *work)
{
    if (work->patched || work->replay)
        table_update(work->stream);
}

static void count(struct work *work)
{
    journal_header->checked_launches += work->patched;
    for (uint32_t i = 0; work->replay && i < work->replay->node_count; i++) {
        const struct kernel *kernel = work->replay->nodes[i].launch.kernel;
        journal_header->checked_launches += kernel && kernel->selected;
    }
}

static bool is_on(void)
{
    return settings.thorough;
}

const struct check thorough_check = {
    .is_on = is_on,
    .steps = {{ON(LAUNCH) | ON(GRAPH) | ON(NODE), BEFORE, patch},
              {ON(LAUNCH) | ON(GRAPH), ARMING, update_table},
              {ON(LAUNCH) | ON(GRAPH), QUEUED, count}},
};
