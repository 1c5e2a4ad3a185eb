/* Decides which modules are patched, and tells the patches about each kernel. */
#include "journal/journal.h"

#include "fault/accesses.h"
#include "heap/bounds.h"
#include "launch/settle.h"
#include "launch/thorough.h"
#include "launch/thorough/sanitizer.h"
#include "launch/thorough/variables.h"
#include "stacks/stacks.h"

#include <string.h>
#include <utlist.h>

enum { FIRST_TOLERANCE = 2, FIRST_ARCHITECTURE_WITH_LOW_RESERVE = 9 };

extern const char embedded_access_fatbin[], embedded_stack_top_fatbin[];

struct known_function {
    struct function_key {
        CUfunction handle; /* as the program gave it, so perhaps a CUkernel */
        struct context *context;
    } key;
    CUfunction function;
    struct module *module;
    struct patched_function patched;
    struct access_kernel *data;
    bool described; /* to the module's present patches */
    struct known_function *sibling;
    UT_hash_handle hh;
};

struct shape_count {
    uint64_t key, launches;
    UT_hash_handle hh;
};

/* The API wants its callers to take turns. No other lock is held on entry. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_function *functions;
static struct shape_count *shapes;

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
static void equip(struct context *context)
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

static struct known_function *function_for(CUfunction handle, struct kernel *kernel,
                                           struct context *context)
{
    struct function_key key;
    memset(&key, 0, sizeof key);
    key.handle = handle;
    key.context = context;
    struct known_function *known;
    HASH_FIND(hh, functions, &key, sizeof key, known);
    if (known && !known->module->unloaded)
        return known;
    if (known)
        HASH_DEL(functions, known);

    CUmodule module;
    CUfunction function = handle;
    if (driver.cuFuncGetModule(&module, function) != CUDA_SUCCESS &&
        (driver.cuKernelGetFunction(&function, (CUkernel)handle) ||
         driver.cuFuncGetModule(&module, function)))
        return NULL; /* the launch is about to fail too */
    known = journal_calloc(1, sizeof *known);
    known->key = key;
    known->function = function;
    known->module = sanitizer_module(module);
    known->patched.kernel = kernel;
    LL_PREPEND2(known->module->functions, known, sibling);
    HASH_ADD(hh, functions, key, sizeof key, known);
    return known;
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

static void patch(struct module *module, struct context *context)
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
    module->tolerated = module->tolerated ? 2 * module->tolerated : FIRST_TOLERANCE;
}

/* Patches come a module at a time, and slow down every kernel in it. A module that is wanted again
 * waits twice as long the next time. */
static void unpatch_if_unwanted(struct module *module, struct context *context)
{
    if (!module->patched || module->in_graph || ++module->unwanted < module->tolerated ||
        state.captures)
        return;
    state_lock();
    bool hazard = lanes_have_hazard();
    state_unlock();
    if (hazard || settle_context(context, settle_synchronize) != CUDA_SUCCESS)
        return;
    sanitizer_require(sanitizer.sanitizerUnpatchModule(module->handle), "undoing patches");
    module->patched = false;
}

static void enrol(struct known_function *known, const struct device *device)
{
    struct patched_function *patched = &known->patched;
    int shared = 0, reserved = 0, major = 0;
    driver.cuFuncLoad(known->function);
    driver.cuFuncGetAttribute(&shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, known->function);
    driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                device->ordinal);
    driver.cuDeviceGetAttribute(&reserved, CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK,
                                device->ordinal);
    sanitizer.sanitizerGetFunctionPcAndSize(known->module->handle, patched->kernel->name,
                                            &patched->pc, &patched->size);
    patched->cubin = known->module->cubin;
    patched->cubin_size = known->module->cubin_size;
    known->data = accesses_enrol(patched);
    if (!known->data)
        journal_die("--thorough can check at most %d kernels in a process", ACCESS_KERNELS);
    *known->data = (struct access_kernel){
        major >= FIRST_ARCHITECTURE_WITH_LOW_RESERVE ? (uint32_t)reserved : 0, (uint32_t)shared};
}

static bool within_launch_limit(const struct launch_call *call, const struct kernel *kernel)
{
    if (!settings.thorough_launches)
        return true;
    uint64_t key = hash_mix((uintptr_t)kernel, call->shared_bytes);
    for (int i = 0; i < 3; i++)
        key = hash_mix(key, (uint64_t)call->grid[i] << 32 | call->block[i]);
    struct shape_count *shape;
    HASH_FIND(hh, shapes, &key, sizeof key, shape);
    if (!shape) {
        shape = journal_calloc(1, sizeof *shape);
        shape->key = key;
        HASH_ADD(hh, shapes, key, sizeof key, shape);
    }
    if (shape->launches == settings.thorough_launches)
        journal_note("Some launches were past --thorough-launches, and had only guard pages and "
                     "canaries.");
    return shape->launches++ < settings.thorough_launches;
}

/* Every kernel of a patched module needs this, chosen or not, or in a graph it could be handed
 * another's data. */
static void describe(struct known_function *known, const struct device *device)
{
    if (!known->patched.kernel->selected)
        driver.cuFuncLoad(known->function);
    else if (!known->data)
        enrol(known, device);
    const void *data = known->data ? (void *)((uintptr_t)known->data + ACCESS_SEAL) : bounds_table;
    sanitizer_require(sanitizer.sanitizerSetCallbackData(known->function, data),
                      "describing a kernel");
    known->described = true;
}

static void set_up(struct known_function *known, struct context *context, bool wanted)
{
    struct module *module = known->module;
    if (wanted) {
        module->unwanted = 0;
        equip(context);
        if (!known->data)
            enrol(known, context->device);
    } else {
        unpatch_if_unwanted(module, context);
    }
    if (wanted && !module->patched) {
        patch(module, context);
        for (struct known_function *each = module->functions; each; each = each->sibling)
            describe(each, context->device);
    }
    if (module->patched && !known->described)
        describe(known, context->device);
}

void thorough_prepare(const struct launch_call *call, struct kernel *kernel,
                      struct context *context, bool in_graph)
{
    pthread_mutex_lock(&lock);
    bool entered = context_enter(context);
    CUstreamCaptureMode mode = driver_relax_capture_mode();
    struct known_function *known = function_for(call->function, kernel, context);
    bool wanted = known && kernel->selected && (in_graph || within_launch_limit(call, kernel));
    if (known) {
        known->module->in_graph |= in_graph && (wanted || known->module->patched);
        set_up(known, context, wanted);
    }
    driver_restore_capture_mode(mode);
    context_leave(entered);
    pthread_mutex_unlock(&lock);
}
