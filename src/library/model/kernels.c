/* What is known of each kernel: its name, its parameters and how it has behaved. */
#include "model/kernels.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "base/state.h"
#include "record/journal.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

enum { PARAMETER_LIMIT = 1024, PARAMETER_BYTES_LIMIT = 32768, FIRST_WITH_NAMES = 12030 };

struct known_kernel {
    struct kernel kernel;
    UT_hash_handle hh;
    struct record_parameter key[]; /* the parameters, then the name */
};

struct known_handle {
    CUfunction function;
    struct kernel *kernel;
    UT_hash_handle hh;
};

static struct known_kernel *known_kernels;
static struct known_handle *known_handles;
static _Atomic uint64_t epoch = 1;

static bool matches_any(const char *globs, const char *name)
{
    char *copy = strdup(globs), *rest = copy;
    bool matched = false;
    for (const char *glob; !matched && (glob = strsep(&rest, "|"));)
        matched = fnmatch(glob, name, 0) == 0;
    free(copy);
    return matched;
}

static char *demangle(const char *name)
{
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    char *(*function)(const char *, char *, size_t *, int *) =
        library ? driver_dlsym(library, "__cxa_demangle") : NULL;
    return function && strncmp(name, "_Z", 2) == 0 ? function(name, NULL, NULL, NULL) : NULL;
}

/* A glob may fit the mangled name, the signature, or the name alone as it stands in the source. */
static bool matches(const char *globs, const char *name)
{
    char *signature = demangle(name);
    bool matched = matches_any(globs, name) || (signature && matches_any(globs, signature));
    if (signature && !matched) {
        static const char anonymous[] = "(anonymous namespace)::";
        char *bare = signature + (strncmp(signature, "void ", 5) == 0 ? 5 : 0);
        for (char *found; (found = strstr(bare, anonymous));)
            memmove(found, found + strlen(anonymous), strlen(found + strlen(anonymous)) + 1);
        bare[strcspn(bare, "(<")] = '\0';
        const char *last = strrchr(bare, ':');
        matched = matches_any(globs, bare) || (last && matches_any(globs, last + 1));
    }
    free(signature);
    return matched;
}

bool kernel_name_selected(const char *name)
{
    return (!settings.kernel || matches(settings.kernel, name)) &&
           !(settings.skip_kernel && matches(settings.skip_kernel, name));
}

/* NCCL and NVSHMEM kernels wait for other ranks, and XLA's autotuner holds a stream with one. */
static bool known_to_block(const char *name)
{
    return strstr(name, "ncclDevKernel") || strstr(name, "ncclKernel") ||
           strncmp(name, "nccl", 4) == 0 || strstr(name, "ncclSym") || strstr(name, "nvshmem") ||
           strstr(name, "DelayKernel");
}

static struct known_kernel *describe(CUfunction function, const char *fallback, size_t *key_size)
{
    const char *name = NULL;
    CUresult named = driver.cuFuncGetName(&name, function);
    bool is_function = named == CUDA_SUCCESS;
    if (!is_function && driver.cuKernelGetName(&name, (CUkernel)function) != CUDA_SUCCESS)
        name = fallback;

    struct record_parameter parameters[PARAMETER_LIMIT];
    uint32_t count = 0, bytes = 0;
    for (size_t offset, size; count < PARAMETER_LIMIT; count++) {
        CUresult result =
            is_function ? driver.cuFuncGetParamInfo(function, count, &offset, &size)
                        : driver.cuKernelGetParamInfo((CUkernel)function, count, &offset, &size);
        if (result == CUDA_ERROR_NOT_SUPPORTED)
            journal_note("Reports have no kernel arguments, and canaries are checked only in "
                         "rotation: arguments need a CUDA 12.4 driver.");
        if (result != CUDA_SUCCESS || offset + size > PARAMETER_BYTES_LIMIT)
            break;
        parameters[count] = (struct record_parameter){(uint16_t)offset, (uint16_t)size};
        bytes = (uint32_t)most(bytes, offset + size);
    }

    *key_size = count * sizeof *parameters + strlen(name) + 1;
    struct known_kernel *known = calloc_or_die(1, sizeof *known + *key_size);
    memcpy(known->key, parameters, count * sizeof *parameters);
    known->kernel.name = memcpy(known->key + count, name, strlen(name) + 1);
    known->kernel.parameters = known->key;
    known->kernel.parameter_count = count;
    known->kernel.parameter_bytes = bytes;
    known->kernel.selected = kernel_name_selected(name);
    known->kernel.may_block = known_to_block(name);
    return known;
}

static struct kernel *find(CUfunction function)
{
    struct known_handle *handle;
    HASH_FIND_PTR(known_handles, &function, handle);
    return handle ? handle->kernel : NULL;
}

static struct kernel *look_up(CUfunction function, const char *fallback)
{
    state_lock();
    struct kernel *kernel = find(function);
    state_unlock();
    if (kernel)
        return kernel;

    size_t key_size;
    struct known_kernel *fresh = describe(function, fallback, &key_size), *known;
    state_lock();
    HASH_FIND(hh, known_kernels, fresh->key, key_size, known);
    if (known) {
        free(fresh);
    } else {
        known = fresh;
        HASH_ADD_KEYPTR(hh, known_kernels, known->key, key_size, known);
    }
    if (*known->kernel.name && !find(function)) {
        struct known_handle *handle = calloc_or_die(1, sizeof *handle);
        handle->function = function;
        handle->kernel = &known->kernel;
        HASH_ADD_PTR(known_handles, function, handle);
    }
    state_unlock();
    return &known->kernel;
}

struct kernel *kernel_get(CUfunction function)
{
    static THREAD_LOCAL struct recent {
        CUfunction function;
        struct kernel *kernel;
        uint64_t epoch;
    } recents[32];
    struct recent *recent = &recents[hash_mix(0, (uintptr_t)function) % LENGTH(recents)];
    uint64_t now = epoch;
    if (recent->function != function || recent->epoch != now)
        *recent = (struct recent){function, look_up(function, ""), now};
    return recent->kernel;
}

void kernel_note_function(CUfunction function, CUkernel kernel)
{
    if (journal_header->driver_version < FIRST_WITH_NAMES)
        kernel_note_name(function, kernel_get((CUfunction)kernel)->name);
}

void kernel_note_name(CUfunction function, const char *name)
{
    if (journal_header->driver_version >= FIRST_WITH_NAMES)
        return;
    state_lock();
    struct known_handle *handle;
    HASH_FIND_PTR(known_handles, &function, handle);
    if (handle)
        HASH_DEL(known_handles, handle);
    epoch++;
    state_unlock();
    free(handle);
    look_up(function, name);
}

void kernels_note_selection(void)
{
    if (!settings.kernel && !settings.skip_kernel)
        return;
    bool chosen = false, spared = false;
    state_lock();
    for (const struct known_kernel *known = known_kernels; known; known = known->hh.next) {
        chosen |= known->kernel.selected;
        spared |= !known->kernel.selected;
    }
    state_unlock();
    if (spared && !chosen)
        journal_note("--kernel and --skip-kernel chose none of the kernels that a process "
                     "launched, so none got the costly checks.");
    else if (spared)
        journal_note("--kernel or --skip-kernel spared some kernels the costly checks.");
}

/* Names that only the program's look-ups told cannot be had again. A reused handle gets its new one
 * from the look-up that returns it. */
void kernels_forget_handles(void)
{
    if (journal_header->driver_version < FIRST_WITH_NAMES)
        return;
    state_lock();
    epoch++;
    struct known_handle *handle = known_handles;
    HASH_CLEAR(hh, known_handles);
    state_unlock();
    while (handle) {
        struct known_handle *next = handle->hh.next;
        free(handle);
        handle = next;
    }
}
