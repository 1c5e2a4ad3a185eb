/* Chooses the launches that --thorough checks, by the options that limit it. */
#include "checks/thorough.h"

#include "base/fatal.h"
#include "base/lock.h"
#include "base/platform.h"
#include "checks/thorough/patching.h"
#include "model/modules.h"
#include "model/selection.h"
#include "record/journal.h"

#include <stdlib.h>

/* `call` may be NULL for a graph's node. */
struct preparation {
    CUfunction function;
    const struct launch_call *call;
    bool in_graph;
    struct kernel *kernel;
    struct context *context;
    struct budget_request request;
};

struct shape_count {
    uint64_t key, launches;
    UT_hash_handle hh;
};

/* The API wants its callers to take turns. No other lock is held on entry. */
static struct lock lock = LOCK_INITIALIZER(LOCK_PATCHING);
static struct shape_count *shapes;

static bool within_launch_limit(const struct launch_call *call, const struct kernel *kernel)
{
    if (!settings.thorough_launches)
        return true;
    uint64_t key = hash_mix(kernel->hash, call->shared_bytes);
    for (int i = 0; i < 3; i++)
        key = hash_mix(key, (uint64_t)call->grid[i] << 32 | call->block[i]);
    struct shape_count *shape;
    HASH_FIND(hh, shapes, &key, sizeof key, shape);
    if (!shape) {
        shape = calloc_or_die(1, sizeof *shape);
        shape->key = key;
        HASH_ADD(hh, shapes, key, sizeof key, shape);
    }
    if (shape->launches == settings.thorough_launches)
        journal_note("Some launches were past --thorough-launches, and had only guard pages and "
                     "canaries.");
    return shape->launches++ < settings.thorough_launches;
}

/* If the driver will not say, it may hold one. */
static bool holds_a_chosen_kernel(const struct module *module)
{
    unsigned count = 0;
    bool found = driver.cuModuleGetFunctionCount(&count, module->handle) != CUDA_SUCCESS;
    CUfunction *all = calloc_or_die(count, sizeof(CUfunction));
    found = found || driver.cuModuleEnumerateFunctions(all, count, module->handle) != CUDA_SUCCESS;
    for (unsigned i = 0; i < count && !found; i++) {
        const char *name;
        found = driver.cuFuncGetName(&name, all[i]) != CUDA_SUCCESS || kernel_name_selected(name);
    }
    free(all);
    return found;
}

/* A module's first kernel in a graph settles whether it is patched. */
static void set_up_in_full(struct known_function *known, const struct preparation *launch)
{
    bool wanted = launch->kernel->selected &&
                  (launch->in_graph || within_launch_limit(launch->call, launch->kernel));
    bool decides = launch->in_graph && !known->module->in_graph;
    patching_set_up(known, launch->context,
                    wanted || (decides && holds_a_chosen_kernel(known->module)));
}

/* A graph would keep its patches for good, and they cannot be undone during a capture, so none are
 * added then. Patching here is never a must, and is left out unless it is certain to be safe.
 * Returns who pays for the launch if it is checked. */
static enum budget_grant set_up_within_budget(struct known_function *known,
                                              const struct preparation *launch, uint64_t now)
{
    struct module *module = known->module;
    bool eligible =
        launch->kernel->selected && !launch->in_graph && !module->in_graph && !state.captures;
    enum budget_grant grant = eligible ? budget_ask(&launch->request, now) : BUDGET_REFUSED;
    bool wanted =
        grant && within_launch_limit(launch->call, launch->kernel) &&
        (module->patched || !module->ran_unpatched || patching_make_idle(launch->context));
    patching_set_up(known, launch->context, wanted);
    if (launch->in_graph && module->patched) {
        state.patches_anywhere = true;
        journal_note("--thorough-budget may have been exceeded: some kernels went into a graph "
                     "before their patches could be undone.");
    } else if (launch->in_graph) {
        journal_note("--thorough-budget left graphs, and the modules that have kernels in them, to "
                     "guard pages and canaries.");
    }
    return grant;
}

static void count_for_budget(const struct preparation *launch, bool checked)
{
    struct kernel *kernel = launch->kernel;
    journal_header->kernels += !kernel->counted;
    kernel->counted = true;
    if (!checked)
        return;
    journal_header->checked_kernels += !kernel->checked;
    journal_header->checked_launches++;
    kernel->checked = true;
    budget_note_checked(&launch->request);
}

static struct thorough_launch prepare_known(struct known_function *known,
                                            const struct preparation *launch)
{
    struct module *module = known->module;
    struct thorough_launch prepared = {0};
    bool was_patched = module->patched;
    uint64_t began = clock_now();
    if (settings.thorough_budget)
        prepared.grant = set_up_within_budget(known, launch, began);
    else
        set_up_in_full(known, launch);
    module->in_graph |= launch->in_graph;
    prepared.checked = patching_ready(known, launch->call) && !launch->in_graph;
    if (settings.thorough_budget) {
        count_for_budget(launch, prepared.checked);
        if (prepared.checked)
            prepared.began = began;
        else if (prepared.grant || was_patched)
            budget_charge(prepared.grant, clock_now() - began);
    }
    return prepared;
}

static struct thorough_launch prepare(const struct preparation *launch)
{
    lock_take(&lock);
    bool entered = context_enter(launch->context);
    CUstreamCaptureMode mode = driver_relax_capture_mode();
    struct known_function *known = patching_find(launch->function, launch->kernel, launch->context);
    struct thorough_launch prepared =
        known ? prepare_known(known, launch) : (struct thorough_launch){0};
    patching_unqueued += !launch->in_graph;
    driver_restore_capture_mode(mode);
    context_leave(entered);
    lock_release(&lock);
    return prepared;
}

struct thorough_launch thorough_prepare_launch(const struct launch_call *call,
                                               struct kernel *kernel, struct context *context,
                                               uint32_t stack)
{
    struct preparation launch = {call->function, call, false, kernel, context, {0}};
    if (settings.thorough_budget)
        launch.request = budget_describe(call, kernel, stack);
    return prepare(&launch);
}

void thorough_launch_made(void)
{
    patching_unqueued--;
}

void thorough_finish_launch(const struct thorough_launch *launch)
{
    uint64_t time = clock_now() - launch->began;
    lock_take(&lock);
    budget_charge(launch->grant, time);
    lock_release(&lock);
}

void thorough_before_capture(struct context *context)
{
    if (!settings.thorough_budget)
        return;
    lock_take(&lock);
    uint64_t began = clock_now();
    bool entered = context_enter(context);
    patching_undo_all(context);
    context_leave(entered);
    budget_charge(BUDGET_COMMON, clock_now() - began);
    lock_release(&lock);
}

void thorough_prepare_capture(const struct launch_call *call, struct kernel *kernel,
                              struct context *context)
{
    prepare(&(struct preparation){call->function, call, true, kernel, context, {0}});
}

void thorough_prepare_node(CUfunction function)
{
    struct context *context = settings.thorough && function ? context_current() : NULL;
    if (context && context_alive(context))
        prepare(
            &(struct preparation){function, NULL, true, modules_kernel(function), context, {0}});
}
