/* Runs src/adapters/startup.py in the process's CPython, and serves its calls.
 *
 * It gets in through an audit hook, so it needs no file, leaves PYTHONPATH and sitecustomize to the
 * user, and works under -I and -S. */
#include "frameworks/python_startup.h"

#include "base/platform.h"
#include "base/state.h"
#include "common/pools.h"
#include "driver/driver.h"
#include "frameworks/tensors.h"
#include "frameworks/torch_allocator.h"
#include "model/views.h"
#include "record/journal.h"
#include "stacks/python_api.h"
#include "stacks/stacks.h"

#include <dlfcn.h>
#include <string.h>

enum { FIRST_WITH_AUDIT_HOOKS = 8, RAW_DOMAIN = 0 };

extern const char embedded_startup_py[], embedded_modules[];

static void run_startup(void)
{
    void *split = PYTHON(void *, PyBool_FromLong, long)(settings.pools == POOLS_SPLIT);
    void *globals = python_api_run(embedded_startup_py, "gpuguard_startup", "SPLIT", split);
    if (!globals)
        journal_note(
            "gpuguard's start-up code failed in this Python, so pools may have stayed whole.");
    PYTHON(void, Py_DecRef, void *)(globals);
}

/* CPython's PyMemAllocatorEx, and its entry for an audit hook. */
struct python_allocator {
    void *context, *allocate, *allocate_zeroed, *resize;
    void (*release)(void *context, void *block);
};
struct hook_entry {
    void *next, *function, *data;
};

static struct python_allocator raw_allocator;

static void set_raw_allocator(struct python_allocator allocator)
{
    PYTHON(void, PyMem_SetAllocator, int, void *)(RAW_DOMAIN, &allocator);
}

static void release_unless_ours(void *context, void *block)
{
    if (block && ((struct hook_entry *)block)->data == &raw_allocator)
        set_raw_allocator(raw_allocator);
    else
        raw_allocator.release(context, block);
}

/* Our entry was made before the interpreter chose its allocator, and is about to be freed with that
 * one. The allocator of -X dev would take it for a damaged block, and abort. */
static void keep_entry_from_allocator(void)
{
    PYTHON(void, PyMem_GetAllocator, int, void *)(RAW_DOMAIN, &raw_allocator);
    struct python_allocator sparing = raw_allocator;
    sparing.release = release_unless_ours;
    set_raw_allocator(sparing);
}

static bool names_site(void *arguments)
{
    void *module = PYTHON(void *, PyTuple_GetItem, void *, ssize_t)(arguments, 0);
    return PYTHON(int, PyUnicode_CompareWithASCIIString, void *, const char *)(module, "site") == 0;
}

/* The interpreter is ready from just before it imports `site`, if it does. */
static int on_audit_event(const char *event, void *arguments, __attribute__((unused)) void *data)
{
    static bool done;
    if (strcmp(event, "cpython._PySys_ClearAuditHooks") == 0)
        keep_entry_from_allocator();
    bool imports = !done && strcmp(event, "import") == 0;
    if (done || (!imports && strncmp(event, "cpython.run_", 12) != 0))
        return 0;
    done = PYTHON(int, Py_IsInitialized, void)() || (imports && names_site(arguments));
    if (done)
        run_startup();
    return 0;
}

void python_startup_install(int minor_version)
{
    int (*add_hook)(__typeof__(on_audit_event) *, void *) =
        driver_dlsym(RTLD_DEFAULT, "PySys_AddAuditHook");
    if (minor_version >= FIRST_WITH_AUDIT_HOOKS && add_hook &&
        !PYTHON(int, Py_IsInitialized, void)())
        add_hook(on_audit_event, &raw_allocator);
}

/* Returns its text, or NULL. */
EXPORT const char *gpuguard_v1_python_module(const char *wanted)
{
    for (const char *name = embedded_modules, *text; *name; name = strchr(text, '\0') + 1) {
        text = strchr(name, '\0') + 1;
        if (strcmp(name, wanted) == 0)
            return text;
    }
    return NULL;
}

EXPORT void gpuguard_v1_set_switches(void)
{
    pools_set_switches();
}

EXPORT int gpuguard_v1_wrap_torch(void)
{
    return !state.forked && torch_allocator_wrap();
}

EXPORT void gpuguard_v1_add_tensor(uint64_t address, uint64_t size, uint64_t red_zone, int device,
                                   CUstream cu_stream)
{
    if (!state.active)
        return;
    STATE_ENTER;
    tensors_add_pooled(address, size, red_zone, tensors_stream(device, cu_stream));
}

EXPORT void gpuguard_v1_find_tensors(uint64_t *addresses, size_t count)
{
    if (!state.active)
        return;
    STATE_ENTER;
    tensors_translate(addresses, count);
}

EXPORT int gpuguard_v1_checks_views(void)
{
    return (settings.checks & CHECK_VIEWS) != 0;
}

EXPORT void gpuguard_v1_offer_views(struct view *views, uint32_t count)
{
    views_offer(views, count);
}

EXPORT void gpuguard_v1_note(const char *sentence)
{
    if (!state.forked)
        journal_note("%s", sentence);
}

EXPORT void gpuguard_v1_pool_whole(const char *sentence)
{
    if (!state.forked && journal_note("%s", sentence))
        journal_header->whole_pools++;
}

EXPORT void gpuguard_v1_lend_stack(int on)
{
    /* CUDA can start between the two calls of a pair. */
    static _Thread_local unsigned lent;
    if (on ? state.active : lent && state.active) {
        STATE_ENTER;
        lent += on ? 1 : -1U;
        stacks_lend(on);
    }
}
