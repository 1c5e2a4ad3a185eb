/* Decides which loads of the pattern of --checks=init are errors. */
#include "evidence/unwritten.h"

#include "base/fatal.h"
#include "base/state.h"
#include "heap/heap.h"
#include "scan.h"
#include "stacks/stacks.h"

#include <stdlib.h>
#include <utlist.h>

static struct held_load {
    struct access_site site;
    const struct patched_function *function;
    struct access_origin origin; /* with no launch if there was none */
    struct held_load *next;
} * held;

/* Libraries load unwritten bytes of their own scratch memory and results, and discard them. Numbers
 * are followed to their effect. Of other data, a library's kernel is accused only over a buffer
 * that the program made and no such kernel has had. make_graphed_callables discards its results. */
static bool counts_in_library(const struct allocation *buffer, uint64_t launch,
                              const struct kernel *kernel)
{
    const struct operation *first = buffer ? log_launch(buffer->first_library_launch) : NULL;
    if (!first || first->id != launch || first->kernel != kernel ||
        buffer->values.type != SCAN_OPAQUE)
        return false;
    uint32_t made = buffer->facts.stack, launched = first->stack;
    return !stacks_share_python_call(made, launched) && !stacks_called_from_gpu_library(made) &&
           !stacks_in_graph_helper(made);
}

static void hold(const struct access_site *site, const struct patched_function *function,
                 const struct access_origin *origin)
{
    struct held_load *load = calloc_or_die(1, sizeof *load);
    *load = (struct held_load){*site, function, origin ? *origin : (struct access_origin){0}, NULL};
    LL_APPEND(held, load);
}

void unwritten_judge(const struct access_site *site, const struct patched_function *function,
                     const struct access_origin *origin)
{
    const struct kernel *kernel = function->kernel;
    uint64_t launch = origin ? origin->launch : state.clock;
    bool is_shared = site->space == ACCESS_IN_SHARED;
    const struct allocation *buffer = is_shared ? NULL
                                      : origin  ? access_owner(origin, site->address)
                                                : heap_find(site->address);
    bool was_copied_on = buffer && buffer->values.spoilt_by && buffer->values.spoilt_by < launch &&
                         !buffer->values.is_accused;
    if (was_copied_on || plain_access_only_stores(function->code, site->pc - function->pc) ||
        (kernel->origin != KERNEL_OF_PROGRAM && !counts_in_library(buffer, launch, kernel)))
        return;
    if (is_shared && kernel->open_trials)
        hold(site, function, origin);
    else if (!is_shared || !kernel->ignores_unwritten)
        access_report(site, function, NULL, origin);
}

static struct held_load *held_for(const struct kernel *kernel)
{
    struct held_load *load = held;
    while (load && load->function->kernel != kernel)
        load = load->next;
    return load;
}

bool unwritten_is_held(const struct kernel *kernel)
{
    return held_for(kernel);
}

void unwritten_close_trial(struct kernel *kernel, bool harmless)
{
    kernel->open_trials--;
    for (struct held_load *load; (load = held_for(kernel)); free(load)) {
        LL_DELETE(held, load);
        kernel->ignores_unwritten = harmless;
        if (!harmless)
            access_report(&load->site, load->function, NULL,
                          load->origin.launch ? &load->origin : NULL);
    }
}
