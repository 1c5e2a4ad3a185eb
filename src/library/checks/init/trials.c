/* Has a load of unwritten shared memory reported only if it makes a difference.
 *
 * A rerun shows that, and needs the launch's buffers as they were. So fast mode too waits for a new
 * launch, and a later one goes by the kernel's last verdict. */
#include "checks/init/trials.h"

#include "base/platform.h"
#include "base/tally.h"
#include "checks/checked/copy.h"
#include "checks/init/rerun.h"
#include "evidence/await.h"
#include "evidence/unwritten.h"

/* For a kernel that has passed before. A trial takes a few milliseconds, and a wait less. */
static struct allowance retrials = {.burst = 64, .interval = 200 * MILLISECONDS};
static struct allowance waits = {.burst = 1024, .interval = 20 * MILLISECONDS};

static const struct operation *own_kernel(const struct work *work, uint32_t index)
{
    const struct operation *launch = work->replay ? &work->replay->nodes[index].launch
        : (work->made ? log_launch(work->operation->id) : NULL) ?: work->operation;
    return launch->kernel && launch->kernel->origin == KERNEL_OF_PROGRAM ? launch : NULL;
}

/* Those of a graph's later replays are no trials, as a node that is changed starts them anew. */
static uint32_t count_of(const struct work *work)
{
    return !work->replay ? 1 : work->has_trials ? work->replay->node_count : 0;
}

/* Its buffers change from one launch to the next. */
static uint64_t shape_of(const struct operation *launch)
{
    uint64_t hash = hash_mix(launch->kernel->hash, launch->shared_bytes);
    for (int i = 0; i < 3; i++)
        hash = hash_mix(hash, (uint64_t)launch->grid[i] << 32 | launch->block[i]);
    for (uint32_t at = 0; at < launch->argument_bytes; at += 4) {
        uint32_t half = 0;
        __builtin_memcpy(&half, launch->arguments + at, least(launch->argument_bytes - at, 4));
        hash = hash_mix(hash, heap_find(operation_word(launch, at / 8 * 8)) ? 0 : half);
    }
    return hash;
}

void trials_open(struct work *work)
{
    work->has_trials = work->replay && !work->replay->launches;
    for (uint32_t i = 0; i < count_of(work); i++) {
        if (own_kernel(work, i))
            own_kernel(work, i)->kernel->open_trials++;
    }
}

/* Where a load from global memory has been reported, the pattern came from there. */
static bool is_harmless(const struct work *work, uint32_t index)
{
    static LARGE_TABLE struct tally passed;
    const struct operation *launch = own_kernel(work, index);
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (launch->buffers[i]->values.spoilt_by)
            return true;
    }
    uint64_t shape = shape_of(launch);
    if (tally_count(&passed, shape) ||
        (launch->kernel->ignores_unwritten && !allowance_take(&retrials, 1)))
        return true;
    if (!rerun_is_unaffected(launch, work->context,
                             work->replay ? work->replay->nodes[index].round : ZONES_NOW))
        return false;
    tally_add(&passed, shape);
    return true;
}

static bool is_worth_a_wait(const struct work *work)
{
    static LARGE_TABLE struct tally shapes, kernels;
    const struct copy *copy = work->checked.copy;
    return work->replay
               ? work->has_trials
               : copy && copy->facts.fills_shared &&
                     !tally_add(&shapes, shape_of(own_kernel(work, 0))) &&
                     (!tally_add(&kernels, work->kernel->hash) || allowance_take(&waits, 1));
}

void trials_close(struct work *work)
{
    if (work->made && is_worth_a_wait(work)) {
        await_launch(stream_mark(work->stream), &(bool){false});
        accesses_collect();
    }
    for (uint32_t i = 0; i < count_of(work); i++) {
        struct kernel *kernel = own_kernel(work, i) ? own_kernel(work, i)->kernel : NULL;
        if (kernel)
            unwritten_close_trial(kernel, !unwritten_is_held(kernel) || is_harmless(work, i));
    }
}
