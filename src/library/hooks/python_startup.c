/* Runs src/adapters/startup.py in the process's CPython, and serves its calls.
 *
 * It gets in through an audit hook, so it needs no file, leaves PYTHONPATH and sitecustomize to the
 * user, and works under -I and -S. */
#include "hooks/python_startup.h"

#include "checks/tensors.h"
#include "common/pools.h"
#include "hooks/hook.h"
#include "hooks/torch_allocator.h"
#include "record/journal.h"
#include "stacks/python_api.h"
#include "stacks/stacks.h"

#include <dlfcn.h>
#include <string.h>

enum { FIRST_WITH_AUDIT_HOOKS = 8 };

extern const char embedded_startup_py[];

static void run_startup(void)
{
    void *split = PYTHON(void *, PyBool_FromLong, long)(settings.pools == POOLS_SPLIT);
    void *globals = python_api_run(embedded_startup_py, "gpuguard_startup", "SPLIT", split);
    if (!globals)
        journal_note(
            "gpuguard's start-up code failed in this Python, so pools may have stayed whole.");
    PYTHON(void, Py_DecRef, void *)(globals);
}

/* The interpreter counts as initialized from just before it imports `site`. */
static int on_audit_event(const char *event, __attribute__((unused)) void *arguments,
                          __attribute__((unused)) void *data)
{
    static bool done;
    if (done || (strcmp(event, "import") != 0 && strncmp(event, "cpython.run_", 12) != 0))
        return 0;
    done = PYTHON(int, Py_IsInitialized, void)();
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
        add_hook(on_audit_event, NULL);
}

EXPORT void gpuguard_v1_set_switches(void)
{
    pools_set_switches();
}

EXPORT int gpuguard_v1_wrap_torch(void)
{
    return !hooks_forked && torch_allocator_wrap();
}

EXPORT void gpuguard_v1_add_tensor(uint64_t address, uint64_t size, uint64_t red_zone, int device,
                                   CUstream cu_stream)
{
    if (hooks_active)
        tensors_add_pooled(address, size, red_zone, tensors_stream(device, cu_stream));
}

EXPORT void gpuguard_v1_find_tensors(uint64_t *addresses, size_t count)
{
    if (hooks_active)
        tensors_translate(addresses, count);
}

EXPORT void gpuguard_v1_note(const char *sentence)
{
    if (!hooks_forked)
        journal_note("%s", sentence);
}

EXPORT void gpuguard_v1_pool_whole(const char *sentence)
{
    if (!hooks_forked && journal_note("%s", sentence))
        journal_header->whole_pools++;
}

EXPORT void gpuguard_v1_lend_stack(int on)
{
    /* CUDA can start between the two calls of a pair. */
    static _Thread_local unsigned lent;
    if (on ? hooks_active : lent && hooks_active) {
        lent += on ? 1 : -1U;
        stacks_lend(on);
    }
}
