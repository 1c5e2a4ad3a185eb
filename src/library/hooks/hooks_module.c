/* The calls that load and unload code, and find kernels in it. */
#include "checks/checked/copy.h"
#include "evidence/fault.h"
#include "hooks/hook.h"
#include "model/code.h"
#include "model/modules.h"

#define JIT_OPTIONS CUjit_option *jit, void **jit_values, unsigned jit_count
#define LIBRARY_OPTIONS JIT_OPTIONS, CUlibraryOption *options, void **values, unsigned count
#define LIBRARY_VALUES jit, jit_values, jit_count, options, values, count

HOOK_THEN(cuModuleLoad, (CUmodule * module, const char *path), (module, path),
          code_note_file(*module, path))
HOOK_THEN(cuModuleLoadData, (CUmodule * module, const void *image), (module, image),
          code_note_image(*module, image))
HOOK_THEN(cuModuleLoadDataEx,
          (CUmodule * module, const void *image, unsigned count, CUjit_option *jit, void **values),
          (module, image, count, jit, values), code_note_image(*module, image))
HOOK_THEN(cuModuleLoadFatBinary, (CUmodule * module, const void *image), (module, image),
          code_note_image(*module, image))
HOOK_THEN(cuLibraryLoadData, (CUlibrary * library, const void *image, LIBRARY_OPTIONS),
          (library, image, LIBRARY_VALUES), code_note_image(*library, image))
HOOK_THEN(cuLibraryLoadFromFile, (CUlibrary * library, const char *path, LIBRARY_OPTIONS),
          (library, path, LIBRARY_VALUES), code_note_file(*library, path))
HOOK_THEN(cuLibraryGetModule, (CUmodule * module, CUlibrary library), (module, library),
          code_note_part(*module, library, NULL))

static void note_kernel(CUfunction function, const void *parent, const char *name)
{
    modules_note_name(function, name);
    code_note_part(function, parent, name);
}

static void note_function(CUfunction function, CUkernel kernel)
{
    modules_note_function(function, kernel);
    code_note_part(function, kernel, NULL);
}

HOOK_THEN(cuModuleGetFunction, (CUfunction * f, CUmodule module, const char *name),
          (f, module, name), note_kernel(*f, module, name))
HOOK_THEN(cuLibraryGetKernel, (CUkernel * kernel, CUlibrary library, const char *name),
          (kernel, library, name), note_kernel((CUfunction)*kernel, library, name))
HOOK_THEN(cuKernelGetFunction, (CUfunction * f, CUkernel kernel), (f, kernel),
          note_function(*f, kernel))

static void note_attribute(CUfunction function, CUfunction_attribute attribute)
{
    struct kernel *kernel = modules_kernel(function);
    kernel->attribute_changes++;
    kernel->attributes_set |= UINT64_C(1) << (unsigned)attribute % 64;
}

HOOK_THEN(cuFuncSetAttribute, (CUfunction f, CUfunction_attribute attribute, int value),
          (f, attribute, value), note_attribute(f, attribute))
HOOK_THEN(cuKernelSetAttribute,
          (CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device),
          (attribute, value, kernel, device), note_attribute((CUfunction)kernel, attribute))

/* Unloading waits for the module's kernels, whose findings still need the code. So it is forgotten
 * last. */
#define UNLOADS(name, type)                                                                        \
    HOOK(name, (type handle), (handle))                                                            \
    {                                                                                              \
        CUresult result = fault_filter(real(handle));                                              \
        modules_unloaded();                                                                        \
        if (result == CUDA_SUCCESS) {                                                              \
            copy_forget_code(handle);                                                              \
            code_forget(handle);                                                                   \
        }                                                                                          \
        return result;                                                                             \
    }

UNLOADS(cuModuleUnload, CUmodule)
UNLOADS(cuLibraryUnload, CUlibrary)
