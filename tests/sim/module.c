/* Modules, libraries and their kernels. */
#include "sim.h"

#include <dlfcn.h>

/* Kept after an unload, because graphs and queued work may still point into them. */
static CUmodule modules;

/* A copy is on the heap, and a kernel that names no library cannot have been copied. */
static bool is_copy(const char *text)
{
    Dl_info file;
    return text[strlen(SIM_KERNEL_MAGIC)] && !dladdr(text, &file);
}

/* The library's kernels register themselves with the runtime as it is opened. */
static const struct sim_kernel *kernel_in_library(const char *text)
{
    char *name = strdup(text + strlen(SIM_KERNEL_MAGIC)), *path = strchr(name, ' ');
    const struct sim_kernel *kernel = NULL;
    if (path) {
        *path++ = '\0';
        void *library = dlopen(path, RTLD_NOW);
        const struct sim_kernel *(*registered)(const char *name) =
            library ? dlsym(library, "sim_registered") : NULL;
        kernel = registered ? registered(name) : NULL;
    }
    free(name);
    return kernel;
}

static CUmodule load(const void *image)
{
    static struct CUmod_st program;
    CUmodule module = sim_new(sizeof *module);
    const char *text = image;
    if (strncmp(text, SIM_KERNEL_MAGIC, strlen(SIM_KERNEL_MAGIC)) == 0)
        module->kernel = is_copy(text) ? kernel_in_library(text) : image;
    module->shared = module->kernel ? &program : module;
    LL_PREPEND(modules, module);
    return module;
}

/* An image that reads "N MiB" loads only where that much is free. */
static CUresult check_room(const char *image)
{
    char *unit;
    size_t size = strtoul(image, &unit, 10) << 20;
    CUdevice device = context_current()->device;
    if (!size || strcmp(unit, " MiB") != 0)
        return CUDA_SUCCESS;
    return memory_charge(device, size) ?: DO(memory_refund(device, size));
}

static CUresult find(CUfunction *found, CUmodule module, const char *name, bool is_kernel_handle)
{
    if (!module || module->unloaded)
        return CUDA_ERROR_INVALID_HANDLE;
    const struct sim_kernel *code = module->kernel ?: builtin_find(name);
    if (!code || strcmp(code->name, name) != 0)
        return CUDA_ERROR_NOT_FOUND;
    LL_FOREACH (module->functions, *found) {
        if ((*found)->code == code && (*found)->is_kernel_handle == is_kernel_handle)
            return CUDA_SUCCESS;
    }
    *found = sim_new(sizeof **found);
    **found =
        (struct CUfunc_st){code, module, sim_new(code->variables_size), is_kernel_handle, NULL};
    LL_PREPEND(module->functions, *found);
    return CUDA_SUCCESS;
}

static unsigned list_functions(CUfunction *functions, unsigned room, CUmodule shared)
{
    unsigned count = 0;
    for (CUmodule module = modules; module; module = module->next) {
        CUfunction function;
        if (!module->kernel || find(&function, module, module->kernel->name, false) ||
            function->module->shared != shared)
            continue;
        if (count < room)
            functions[count] = function;
        count++;
    }
    return count;
}

/* The calls for a CUfunction refuse a CUkernel, and the reverse. */
static CUresult check_handle(CUfunction function, bool is_kernel_handle)
{
    return REQUIRE(function && function->is_kernel_handle == is_kernel_handle, INVALID_HANDLE);
}

static CUresult describe(CUfunction function, size_t index, size_t *offset, size_t *size)
{
    if (index >= function->code->argument_count)
        return CUDA_ERROR_INVALID_VALUE;
    if (size)
        *size = function->code->arguments[index].size;
    return ANSWER(offset, function->code->arguments[index].offset);
}

static CUresult take_packed(struct kernel_work *kernel, void **extra)
{
    const void *bytes = NULL;
    size_t size = 0;
    for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
            bytes = extra[1];
        if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = *(size_t *)extra[1];
    }
    return REQUIRE(bytes && size <= ARGUMENT_BYTES, INVALID_VALUE)
               ?: DO(memcpy(kernel->arguments, bytes, size));
}

CUresult kernel_prepare(struct work *work, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    CUfunction function = launch->func ?: (CUfunction)launch->kern;
    *work = (struct work){CU_GRAPH_NODE_TYPE_KERNEL,
                          .kernel = {function,
                                     function ? function->module->shared->patch : NULL,
                                     {launch->gridDimX, launch->gridDimY, launch->gridDimZ},
                                     {launch->blockDimX, launch->blockDimY, launch->blockDimZ},
                                     launch->sharedMemBytes,
                                     {0}}};
    size_t threads = (size_t)launch->blockDimX * launch->blockDimY * launch->blockDimZ;
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!launch->gridDimX || !launch->gridDimY || !launch->gridDimZ || !threads || threads > 1024)
        return CUDA_ERROR_INVALID_VALUE;
    if (launch->extra)
        return REQUIRE(!launch->kernelParams, INVALID_VALUE)
                   ?: take_packed(&work->kernel, launch->extra);
    const struct sim_kernel *code = function->code;
    if (code->argument_count && !launch->kernelParams)
        return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < code->argument_count; i++)
        memcpy(work->kernel.arguments + code->arguments[i].offset, launch->kernelParams[i],
               code->arguments[i].size);
    return CUDA_SUCCESS;
}

API(cuModuleLoadData, (CUmodule *module, const void *image),
    context_check() ?: REQUIRE(image, INVALID_VALUE) ?: check_room(image) ?: ANSWER(module, load(image)))
API(cuModuleUnload, (CUmodule module),
    context_check() ?: streams_drain(context_current()) ?: DO(module->unloaded = true))
API(cuModuleGetFunction, (CUfunction * function, CUmodule module, const char *name),
    context_check() ?: find(function, module, name, false))
API(cuLibraryLoadData,
    (CUlibrary * library, const void *image, IGNORE CUjit_option *jit, IGNORE void **jit_values,
     IGNORE unsigned jit_count, IGNORE CUlibraryOption *options, IGNORE void **values,
     IGNORE unsigned count),
    REQUIRE(image, INVALID_VALUE) ?: ANSWER(library, (CUlibrary)load(image)))
API(cuLibraryUnload, (CUlibrary library), DO(((CUmodule)library)->unloaded = true))
API(cuLibraryGetKernel, (CUkernel * kernel, CUlibrary library, const char *name),
    find((CUfunction *)kernel, (CUmodule)library, name, true))
API(cuKernelGetFunction, (CUfunction * function, CUkernel kernel),
    check_handle((CUfunction)kernel, true)
        ?: find(function, ((CUfunction)kernel)->module, ((CUfunction)kernel)->code->name, false))
API(cuFuncGetModule, (CUmodule * module, CUfunction function),
    check_handle(function, false) ?: ANSWER(module, function->module->shared))
API(cuModuleGetFunctionCount, (unsigned *count, CUmodule module),
    ANSWER(count, list_functions(NULL, 0, module)))
API(cuModuleEnumerateFunctions, (CUfunction * functions, unsigned room, CUmodule module),
    DO(list_functions(functions, room, module)))
API(cuFuncLoad, (CUfunction function), check_handle(function, false))
API(cuFuncGetAttribute, (int *value, IGNORE CUfunction_attribute attribute, CUfunction function),
    check_handle(function, false) ?: ANSWER(value, 0))
API(cuFuncSetAttribute,
    (CUfunction function, IGNORE CUfunction_attribute attribute, IGNORE int value),
    check_handle(function, false))
API(cuFuncGetName, (const char **name, CUfunction function),
    check_handle(function, false) ?: ANSWER(name, function->code->name))
API(cuKernelGetName, (const char **name, CUkernel kernel),
    check_handle((CUfunction)kernel, true) ?: ANSWER(name, ((CUfunction)kernel)->code->name))
API(cuFuncGetParamInfo, (CUfunction function, size_t index, size_t *offset, size_t *size),
    check_handle(function, false) ?: describe(function, index, offset, size))
API(cuKernelGetParamInfo, (CUkernel kernel, size_t index, size_t *offset, size_t *size),
    check_handle((CUfunction)kernel, true) ?: describe((CUfunction)kernel, index, offset, size))
