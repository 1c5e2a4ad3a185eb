/* Symbolizes a recorded host stack, leaves out the plumbing, and puts the user's line first. */
#include "diagnose/stacks.h"

#include "common/syntax.h"
#include "diagnose/frames.h"
#include "diagnose/symbols.h"
#include "diagnose/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *const driver_modules[] = {"libgpuguard.so", "libcuda.so",          "libcupti.so",
                                             "libcudart",      "libsanitizer-public", NULL};
static const char *const libc[] = {"libc.so", "libc-2.", "libpthread", NULL};
static const char *const interpreters[] = {"python", "libpython", NULL};
static const char *const bindings[] = {"libffi",   "_ctypes",        "_cffi_backend",
                                       "cydriver", "driver.cpython", NULL};
static const char *const launch_stubs[] = {"__device_stub_", "__wrapper__device_stub_", NULL};

static bool in_module(const json_t *frame, const char *const *names)
{
    const char *module = field_text(frame, "module");
    return module && text_starts_with_any(lbasename(module), names);
}

/* The CUDA runtime linked statically, its header's wrappers, and the stubs that nvcc writes. */
static bool is_runtime(const json_t *frame)
{
    static const char *const internals[] = {"__cuda", "libcudart_static_", "cudart::", NULL};
    static const char *const files[] = {".cudafe1.stub.c", "/cuda_runtime.h", NULL};
    const char *function = field_text(frame, "function"), *file = field_text(frame, "file");
    if (text_starts_with_any(function, internals) || text_holds_any(function, launch_stubs) ||
        text_holds_any(file, files))
        return true;
    return function && !file && !strncmp(function, "cuda", 4) &&
           isupper((unsigned char)function[4]);
}

/* nvcc gives each kernel a host function of the same name. Inlined or static, it may be known only
 * by its bare name, which the name of the stub that it calls holds too. */
static bool is_kernel_stub(const json_t *frame, const json_t *callee, const char *kernel)
{
    const char *function = field_text(frame, "function"), *called = field_text(callee, "function");
    if (!function)
        return false;
    if (kernel && !strcmp(function, kernel))
        return true;
    if (!text_holds_any(called, launch_stubs))
        return false;
    int length = slice_length(syntax_part(slice_of(function)).word);
    char *mangled = text_format("%d%.*s", length, length, function);
    char *wrapped = text_format("_stub_%.*s<", length, function);
    bool same = strstr(called, mangled) || strstr(called, wrapped);
    free(mangled);
    free(wrapped);
    return same;
}

/* Nameless frames count as the runtime's when one of its frames called them. */
static void drop_runtime(json_t *frames, const char *mangled_kernel)
{
    char *kernel = mangled_kernel && *mangled_kernel ? text_demangle(mangled_kernel) : NULL;
    size_t count = 0, i;
    json_t *frame, *callee = NULL;
    json_array_foreach (frames, i, frame) {
        bool outermost = i + 1 == json_array_size(frames);
        if (is_runtime(frame) || (i && !outermost && is_kernel_stub(frame, callee, kernel)))
            count = i + 1;
        else if (field_text(frame, "function"))
            break;
        callee = frame;
    }
    while (count--)
        json_array_remove(frames, 0);
    free(kernel);
}

static void drop_start_up(json_t *frames)
{

    for (size_t count = json_array_size(frames); count--;) {
        const json_t *frame = json_array_get(frames, count);
        const char *function = field_text(frame, "function");
        /* In a stripped program, _start is the nameless caller of libc. */
        bool start = function ? !strcmp(function, "_start")
                              : in_module(json_array_get(frames, count - 1), libc);
        if (!start && !in_module(frame, libc))
            break;
        json_array_remove(frames, count);
    }
}

static void drop_modules(json_t *frames, const char *const *names)
{
    for (size_t i = json_array_size(frames); i--;)
        if (in_module(json_array_get(frames, i), names))
            json_array_remove(frames, i);
}

static const struct module *module_at(const struct incident *incident, uint64_t address)
{
    for (size_t i = 0; i < incident->module_count; i++)
        if (address >= incident->modules[i].raw.start && address < incident->modules[i].raw.end)
            return &incident->modules[i];
    return NULL;
}

static bool is_among(const struct module *module, const char *const *names)
{
    return module && text_starts_with_any(lbasename(module->path), names);
}

/* The outermost frames of libc will be dropped, and its debug information is slow to read. */
static void add_native(struct diagnoser *diagnoser, const struct incident *incident,
                       const uint64_t *calls, size_t count, json_t *frames)
{
    size_t start_up = count - (count > 0);
    while (start_up && is_among(module_at(incident, calls[start_up - 1]), libc))
        start_up--;
    for (size_t i = 0; i < count; i++) {
        const struct module *module = module_at(incident, calls[i]);
        uint64_t offset = calls[i] - (module ? module->raw.bias : 0);
        if (!module || (i >= start_up && is_among(module, libc)))
            frames_add(frames, &(struct frame){.module = module ? module->path : NULL,
                                               .offset = offset,
                                               .language = "native"});
        else if (!is_among(module, driver_modules))
            symbols_add_frames(diagnoser, module->path, offset, frames);
    }
}

/* Fills both arrays, innermost first. */
static void collect(struct diagnoser *diagnoser, const struct incident *incident, uint32_t stack,
                    const char *kernel, json_t *native, json_t *python)
{
    uint64_t calls[RECORD_STACK_LIMIT];
    size_t call_count = 0;
    for (size_t i = 0; stack && i < incident->frame_count; i++) {
        const struct stack_frame *frame = &incident->frames[i];
        if (frame->stack != stack)
            continue;
        if (!frame->function && call_count < RECORD_STACK_LIMIT)
            calls[call_count++] = frame->return_address - 1;
        if (frame->function && json_array_size(python) < RECORD_STACK_LIMIT)
            frames_add(python, &(struct frame){.function = frame->function,
                                               .file = frame->file,
                                               .line = frame->python.line,
                                               .language = "python",
                                               .borrowed = frame->python.borrowed});
    }
    add_native(diagnoser, incident, calls, call_count, native);
    drop_runtime(native, kernel);
    drop_start_up(native);
    if (json_array_size(python))
        drop_modules(native, interpreters);
}

json_t *stacks_json(struct diagnoser *diagnoser, const struct incident *incident, uint32_t stack,
                    const char *kernel)
{
    json_t *native = json_array(), *python = json_array();
    collect(diagnoser, incident, stack, kernel, native, python);

    const json_t *own = frames_best(python);
    while (own && json_array_get(python, 0) != own) {
        json_array_append(native, json_array_get(python, 0));
        json_array_remove(python, 0);
    }
    json_array_extend(python, native);
    json_decref(native);
    return python;
}

static uint32_t launching_stack(const struct launch *launch)
{
    return launch->raw.node ? launch->raw.capture_stack : launch->raw.stack;
}

json_t *stacks_of_launch(struct diagnoser *diagnoser, const struct incident *incident,
                         const struct launch *launch)
{
    return stacks_json(diagnoser, incident, launching_stack(launch), launch->name);
}

/* NVIDIA's libraries have no line info, and their inner functions have other names. */
static bool starts_in_static_library(const json_t *native)
{
    static const char *const libraries[] = {"cublas",   "cudnn",    "cufft", "curand",
                                            "cusolver", "cusparse", "nccl",  NULL};
    size_t i;
    json_t *frame;
    json_array_foreach (native, i, frame) {
        if (field_text(frame, "file"))
            break;
        if (text_starts_with_any(field_text(frame, "function"), libraries))
            return true;
    }
    return false;
}

bool stacks_caller_is_library(struct diagnoser *diagnoser, const struct incident *incident,
                              uint32_t stack)
{
    json_t *native = json_array(), *python = json_array();
    collect(diagnoser, incident, stack, NULL, native, python);

    bool library = false;
    const json_t *caller = json_array_get(native, 0);
    if (!caller || in_module(caller, bindings))
        library = frames_is_gpu_library(field_text(json_array_get(python, 0), "file"));
    else
        library = frames_is_gpu_library(field_text(caller, "module"));
    library |= starts_in_static_library(native);
    json_decref(native);
    json_decref(python);
    return library;
}

enum builder stacks_kernel_builder(struct diagnoser *diagnoser, const struct incident *incident,
                                   const struct launch *launch)
{
    /* These launch their own kernels and the user's alike. */
    static const char *const launchers[] = {
        "-packages/cupy",    "-packages/numba", "-packages/cuda/",
        "-packages/pycuda/", "-packages/warp/", "__triton_launcher",
        "-packages/triton/", "libtvm",          NULL};
    json_t *native = json_array(), *python = json_array();
    collect(diagnoser, incident, launching_stack(launch), launch->name, native, python);

    const json_t *caller = json_array_get(native, 0);
    const char *module = field_text(caller, "module");
    enum builder builder = BUILDER_USER;
    if (!module || in_module(caller, bindings) || text_holds_any(module, launchers))
        builder = BUILDER_UNKNOWN;
    else if (frames_is_installed(module) || starts_in_static_library(native))
        builder = BUILDER_VENDOR;
    json_decref(native);
    json_decref(python);
    return builder;
}
