/* Patches and unpatches modules, and tells the patches about each kernel. Callers take turns, with
 * the context current. */
#pragma once

#include "checks/arguments.h"
#include "checks/thorough/sanitizer.h"
#include "evidence/accesses.h"

struct known_function {
    struct function_key {
        CUfunction handle; /* as the program gave it, so perhaps a CUkernel */
        uint64_t context;  /* its serial number */
    } key;
    CUfunction function;
    struct module *module;
    struct patched_function patched;
    struct access_kernel *data;
    bool described; /* to the module's present patches */
    struct known_function *sibling;
    UT_hash_handle hh;
};

/* Launches that have been set up, and that the driver has not queued yet. Add to it in your turn.
 */
extern _Atomic uint32_t patching_unqueued;

/* NULL if the driver does not know the handle. */
struct known_function *patching_find(CUfunction handle, struct kernel *kernel,
                                     struct context *context);

/* Waits a limited time for all launches. Returns whether patches can now change with no risk. */
bool patching_make_idle(struct context *context);

/* Unpatches the context's modules, as far as that is safe. */
void patching_undo_all(struct context *context);

/* Call it for each launch or node. A module that needs no patches may keep them for a while. */
void patching_set_up(struct known_function *known, struct context *context, bool needs_patches);

/* Call it next. Returns whether the kernel's accesses will be checked. `call` may be NULL. */
bool patching_ready(const struct known_function *known, const struct launch_call *call);
