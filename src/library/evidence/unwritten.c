/* Decides which loads of the pattern of --checks=init are errors. */
#include "evidence/unwritten.h"

#include "base/fatal.h"
#include "heap/heap.h"
#include "scan.h"
#include "stacks/stacks.h"

#include <stdlib.h>
#include <utlist.h>

static struct held_load {
    struct access_site site;
    const struct patched_function *function;
    struct access_origin origin;
    struct held_load *next;
} * held;

/* Libraries load unwritten bytes of their own scratch memory and results, and discard them. Numbers
 * are followed to their effect. Of other data, a library's kernel is accused only over a buffer
 * that the program made and no such kernel has had. make_graphed_callables discards its results. */
bool unwritten_counts_in_library(const struct allocation *buffer, uint32_t stack)
{
    uint32_t made = buffer->facts.stack;
    return buffer->values.type == SCAN_OPAQUE && !stacks_share_python_call(made, stack) &&
           !stacks_called_from_gpu_library(made) && !stacks_in_graph_helper(made);
}

static bool counts_in_library(const struct allocation *buffer, uint64_t launch,
                              const struct kernel *kernel)
{
    const struct operation *first = buffer ? log_launch(buffer->first_library_launch) : NULL;
    return first && first->id == launch && first->kernel == kernel &&
           unwritten_counts_in_library(buffer, first->stack);
}

/* What the launch has written may be the pattern too, and that is the same error. */
static void spoil(const struct operation *work, uint64_t launch)
{
    for (uint32_t i = 0; work && i < work->buffer_count; i++)
        work->buffers[i]->values.spoilt_by = work->buffers[i]->values.spoilt_by ?: launch;
}

static void report(const struct access_site *site, const struct patched_function *function,
                   struct access_origin origin)
{
    const struct operation *work = access_work(site, function, &origin);
    spoil(work, origin.launch);
    access_report(site, function, NULL, &origin);
}

void unwritten_judge(const struct access_site *site, const struct patched_function *function,
                     struct access_origin origin)
{
    const struct kernel *kernel = function->kernel;
    const struct operation *work = access_work(site, function, &origin);
    bool is_shared = site->space == ACCESS_IN_SHARED;
    struct allocation *buffer = is_shared ? NULL : access_owner(&origin, site->address);
    if (plain_access_only_stores(function->code, site->pc - function->pc) ||
        (kernel->origin != KERNEL_OF_PROGRAM && !counts_in_library(buffer, origin.launch, kernel)))
        return;
    struct values *values = buffer ? &buffer->values : &(struct values){0};
    if (values->spoilt_by && values->spoilt_by < origin.launch && !values->is_accused) {
        spoil(work, origin.launch);
    } else if (is_shared && kernel->open_trials) {
        struct held_load *load = calloc_or_die(1, sizeof *load);
        *load = (struct held_load){*site, function, origin, NULL};
        LL_APPEND(held, load);
    } else if (!is_shared || !kernel->ignores_unwritten) {
        values->is_accused = true;
        values->spoilt_by = values->spoilt_by ?: origin.launch;
        report(site, function, origin);
    }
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
            report(&load->site, load->function, load->origin);
    }
}
