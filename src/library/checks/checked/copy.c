/* Each kernel's checked copy: made at its first launch, and kept until its module goes. */
#include "checks/checked/copy.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "base/state.h"
#include "checks/checked/closed.h"
#include "checks/checked/constants.h"
#include "checks/checked/source.h"
#include "checks/checked/support.h"
#include "common/image.h"
#include "evidence/copy_records.h"
#include "evidence/ordering.h"
#include "evidence/variables.h"
#include "model/selection.h"
#include "record/journal.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* One copy can have several: the runtime launches a CUkernel, and a graph has its CUfunction. */
struct handle {
    struct handle_key {
        CUfunction function;
        uint64_t context; /* its serial number */
    } key;
    struct copy *copy;
    UT_hash_handle hh;
};

static struct handle *handles;
static struct copy *copies;

static struct copy *find(CUfunction function, const struct context *context)
{
    struct handle_key key = {function, context->serial};
    struct handle *handle;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): uthash */
    HASH_FIND(hh, handles, &key, sizeof key, handle);
    return handle ? handle->copy : NULL;
}

static void add_handle(CUfunction function, struct copy *copy)
{
    struct handle *handle = calloc_or_die(1, sizeof *handle);
    *handle = (struct handle){.key = {function, copy->context_serial}, .copy = copy};
    HASH_ADD(hh, handles, key, sizeof handle->key, handle);
}

/* `which` has a bit for each attribute to look at. */
static void take_attributes(struct copy *copy, uint64_t which)
{
    static const CUfunction_attribute settable[] = {
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
        CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
    };
    uint32_t changes = copy->enrolled.kernel->attribute_changes;
    for (size_t i = 0; i < LENGTH(settable); i++) {
        if (!(which >> settable[i] & 1))
            continue;
        int value = driver_function_attribute(copy->original, settable[i]);
        if (value != driver_function_attribute(copy->function, settable[i]))
            DRIVER(cuFuncSetAttribute(copy->function, settable[i], value));
    }
    copy->attribute_changes = changes;
}

/* Returns, to free, what each word of the arguments is. */
static uint8_t *classify_words(const struct launch_call *call, struct kernel *kernel)
{
    struct operation launch;
    uint64_t space[arguments_words(kernel)];
    uint8_t *words = calloc_or_die(kernel->parameter_bytes / 8, 1);
    arguments_describe(&launch, call, kernel, space);
    for (uint32_t i = 0; i < launch.argument_bytes / 8; i++) {
        bool is_pointer = heap_find(space[i]) != NULL;
        words[i] = is_pointer ? WORD_POINTER : space[i] ? WORD_OTHER : WORD_NULL;
    }
    return words;
}

static const char *load(struct copy *copy)
{
    const char *name = copy->enrolled.kernel->name;
    CUfunction function;
    CUresult result = DRIVER(cuModuleLoadData(&copy->module, copy->facts.cubin));
    if (result != CUDA_SUCCESS)
        copy->module = NULL;
    result = result ?: DRIVER(cuModuleGetFunction(&function, copy->module, name));
    result = result ?: DRIVER(cuFuncLoad(function));
    if (result != CUDA_SUCCESS)
        return result == CUDA_ERROR_OUT_OF_MEMORY ? "the GPU had no room for its copy"
                                                  : "the driver refused its copy";
    if (driver_function_attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) <
        driver_function_attribute(copy->original, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK))
        return "its copy would not fit where it does";
    copy->function = function;
    return NULL;
}

static uint64_t find_variable(void *data, const char *name)
{
    struct copy *copy = data;
    return variables_locate(variables_add(&copy->variables, name), copy->original_module);
}

/* Only those that its addresses come from, and that no other copy has given bounds. */
static void track_variables(struct copy *copy)
{
    for (struct variable *each = copy->variables; each; each = each->next) {
        bool is_used = false;
        for (uint32_t i = 0; copy->function && i < copy->facts.pointer_count; i++)
            is_used |= copy->facts.pointers[i].variable == each->address;
        if (!is_used || heap_find(each->address))
            each->size = 0;
    }
    variables_track(copy->variables, copy->context);
}

static const char *rewrite_and_load(struct copy *copy, const struct launch_call *call,
                                    struct copy_post post)
{
    struct patched_function *enrolled = &copy->enrolled;
    struct kernel *kernel = enrolled->kernel;
    uint8_t *words = classify_words(call, kernel);
    bool fills_shared = settings.checks & CHECK_INIT && kernel->origin == KERNEL_OF_PROGRAM;
    copy_records_enrol(enrolled);
    struct rewrite_request request = {kernel->name,
                                      words,
                                      kernel->parameter_bytes / 8,
                                      post.scratch,
                                      post.mailbox,
                                      enrolled->serial,
                                      find_variable,
                                      copy,
                                      settings.copies_check_shared || fills_shared,
                                      settings.checks & CHECK_VIEWS,
                                      settings.checks & (CHECK_INIT | CHECK_STREAMS),
                                      fills_shared};
    const char *problem =
        OUTSIDE(rewrite(enrolled->cubin, enrolled->cubin_size, &request, &copy->facts));
    problem = problem ?: load(copy);
    if (!problem && !constants_link(copy, copy->original_module)) {
        copy->function = NULL;
        problem = "it cannot share its module's constants";
    }
    track_variables(copy);
    if (!problem)
        take_attributes(copy, UINT64_MAX);
    free(copy->facts.cubin);
    free(words);
    return problem;
}

/* Returns why the kernel has no copy, or NULL. */
static const char *make(struct copy *copy, const struct launch_call *call)
{
    const struct device *device = copy->context->device;
    struct patched_function *enrolled = &copy->enrolled;
    const struct kernel *kernel = enrolled->kernel;
    if (kernel->waits_for_ranks)
        return "it waits for other ranks, and loading a copy could block them";
    struct wanted_kernel wanted = {
        kernel->name, 10 * device->major + device->minor,
        driver_function_attribute(copy->original, CU_FUNC_ATTRIBUTE_NUM_REGS)};
    enrolled->cubin = copy->code.handle
                          ? OUTSIDE(source_extract(&copy->code, &wanted, &enrolled->cubin_size))
                          : NULL;
    if (!enrolled->cubin)
        return "its machine code was not found";
    enrolled->family = family_find(device->major, device->minor);
    copy->shared_start = enrolled->family->shared_start;
    copy->shared_bytes =
        driver_function_attribute(copy->original, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    enrolled->code = (struct machine_code){.size = enrolled->cubin_size, .major = device->major};
    enrolled->code.bytes = image_kernel_code(enrolled->cubin, kernel->name, &enrolled->code.size);
    enrolled->size = enrolled->code.size;
    if (settings.checks & CHECK_STREAMS)
        enrolled->kernel->triggers = ordering_has_trigger(enrolled->code);
    enrolled->pc = kernel->hash / 2; /* it only has to tell places apart */
    struct copy_post post = copy_records_post(copy->context);
    return post.scratch ? rewrite_and_load(copy, call, post) : "the GPU had no room for its copy";
}

static void note_gap(struct kernel *kernel, const char *how, const char *why)
{
    selection_classify(kernel);
    if (why && kernel->origin == KERNEL_OF_PROGRAM && !settings.thorough)
        journal_note(RECORD_KERNEL_NOTE "%.800s %s: %s. Try --thorough.", kernel->name, how, why);
}

struct request {
    const struct launch_call *call;
    struct kernel *kernel;
    struct context *context;
    bool may_make;
};

static void provide(void *data)
{
    const struct request *request = data;
    const struct launch_call *call = request->call;
    struct kernel *kernel = request->kernel;
    struct context *context = request->context;
    CUmodule module;
    CUfunction original = call->function;
    if (!driver_locate_function(&original, &module))
        return;
    struct copy *copy = find(original, context);
    if (!copy) {
        struct code code = code_find(call->function, module, code_name_key(kernel->name));
        copy = calloc_or_die(1, sizeof *copy);
        *copy = (struct copy){.is_checkable = !closed_kernel(kernel->name, code.bytes),
                              .original = original,
                              .original_module = module,
                              .code = code,
                              .context = context,
                              .context_serial = context->serial,
                              .enrolled.kernel = kernel_hold(kernel)};
        copy->is_settled = !copy->is_checkable;
        DL_APPEND(copies, copy);
        add_handle(original, copy);
    }
    if (!find(call->function, context))
        add_handle(call->function, copy);
    if (!copy->is_settled && request->may_make) {
        const char *problem = make(copy, call);
        note_gap(kernel, problem ? "ran without a checked copy" : "was checked only in part",
                 problem ?: copy->facts.gap);
        copy->is_settled = true;
    }
}

const struct copy *copy_for(const struct launch_call *call, struct kernel *kernel,
                            struct context *context, bool may_make)
{
    static const struct copy none, not_yet = {.is_checkable = true};
    struct copy *copy = find(call->function, context);
    if (!copy || (!copy->is_settled && may_make)) {
        code_change(context, provide, &(struct request){call, kernel, context, may_make});
        copy = find(call->function, context);
    }
    if (!copy || copy->enrolled.kernel != kernel)
        return &none;
    if (!copy->is_settled)
        return &not_yet;
    if (copy->function && copy->attribute_changes != kernel->attribute_changes)
        take_attributes(copy, kernel->attributes_set);
    return copy;
}

const struct copy *copy_for_operation(const struct operation *launch, struct context *context,
                                      bool may_make)
{
    size_t size = launch->argument_bytes;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, launch->arguments, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &size, CU_LAUNCH_PARAM_END};
    return copy_for(&(struct launch_call){.function = launch->function, .extra = extra},
                    launch->kernel, context, may_make && !streams_wait_for_host());
}

static bool has_ended(const struct copy *copy)
{
    return context_is_gone(copy->context, copy->context_serial);
}

static void drop(struct copy *copy)
{
    struct handle *handle, *next;
    HASH_ITER (hh, handles, handle, next) {
        if (handle->copy == copy) {
            HASH_DEL(handles, handle); /* NOLINT(clang-analyzer-unix.Malloc): uthash */
            free(handle);
        }
    }
    if (copy->module && !has_ended(copy)) {
        ENTER_CONTEXT(copy->context);
        DRIVER(cuModuleUnload(copy->module));
    }
    if (copy->enrolled.serial)
        copy_records_withdraw(&copy->enrolled);
    variables_release(copy->variables, !has_ended(copy));
    kernel_drop(copy->enrolled.kernel);
    DL_DELETE(copies, copy);
    free((void *)copy->enrolled.cubin);
    free(copy);
}

/* A kernel whose code is not known may have been in any module. */
static void forget(void *code)
{
    struct copy *copy, *next;
    DL_FOREACH_SAFE (copies, copy, next) {
        if (has_ended(copy) || (code && (!copy->code.handle || copy->code.handle == code))) {
            source_forget(copy->code.handle);
            drop(copy);
        }
    }
}

void copy_forget_code(const void *code)
{
    code_change(NULL, forget, (void *)code);
}
