/* Collects what the patches of --thorough have seen, and decides which of it are errors. */
#include "evidence/accesses.h"

#include "base/lock.h"
#include "base/state.h"
#include "evidence/access_report.h"
#include "evidence/copy_records.h"
#include "evidence/ordering.h"
#include "evidence/unwritten.h"
#include "heap/bounds.h"
#include "heap/heap.h"
#include "model/log.h"
#include "model/registered.h"

#include <stdlib.h>
#include <utlist.h>

enum { RECENT_OVERRUNS = 8 }; /* enough for the kernels that run at once */

static struct lock lock = {.rank = LOCK_ACCESSES};
static LARGE_TABLE struct patched_function *functions[ACCESS_KERNELS];
static size_t function_count;

struct access_kernel *accesses_enrol(struct patched_function *function)
{
    LOCK_HOLD(&lock);
    size_t index = least(function_count++, ACCESS_KERNELS - 1);
    LL_PREPEND(functions[index], function);
    return &bounds_table->kernels[index];
}

void accesses_withdraw(const struct access_kernel *place, struct patched_function *function)
{
    LOCK_HOLD(&lock);
    LL_DELETE(functions[place - bounds_table->kernels], function);
}

bool accesses_is_shared(const struct access_kernel *place)
{
    return place == &bounds_table->kernels[ACCESS_KERNELS - 1];
}

/* Among functions that share a place, the instruction tells. Failing that, the newest is taken. */
static struct patched_function *function_of(const struct access_site *site)
{
    static struct kernel nameless = {.name = ""};
    static struct patched_function unloaded = {.kernel = &nameless};
    struct patched_function *newest =
        functions[(const struct access_kernel *)site->kernel - bounds_table->kernels];
    for (struct patched_function *each = newest; each; each = each->next) {
        if (accesses_function_holds(each, site->pc))
            return each;
    }
    return newest ? newest : &unloaded;
}

/* A region's first access may have been a good one, unless the device has none of that region. */
static bool is_beside_fault(const struct access_site *site, const struct record_incident *fault)
{
    if (site->address / processor_page_size() == fault->address / processor_page_size())
        return true;
    return site->address / ACCESS_REGION_BYTES == fault->address / ACCESS_REGION_BYTES &&
           !registered_any() && access_is_to_host_memory(site);
}

static bool caused(const struct access_site *site, const struct record_incident *fault)
{
    if (!fault)
        return false;
    if (site->reason == ACCESS_MISALIGNED)
        return fault->error == CUDA_ERROR_MISALIGNED_ADDRESS;
    if (site->reason == ACCESS_WRONG_MASK)
        return fault->error == CUDA_ERROR_ILLEGAL_INSTRUCTION;
    if (site->reason == ACCESS_HEAP_DOUBLE_FREE || site->reason == ACCESS_HEAP_BAD_FREE)
        return fault->error == CUDA_ERROR_LAUNCH_FAILED; /* free traps */
    if (fault->error != CUDA_ERROR_ILLEGAL_ADDRESS)
        return false;
    if (!(fault->flags & INCIDENT_HAS_ADDRESS))
        return site->reason == ACCESS_OUT_OF_BOUNDS || site->reason == ACCESS_BELOW_STACK;
    if (site->reason == ACCESS_FIRST_IN_REGION)
        return is_beside_fault(site, fault);
    /* One instruction's threads can spread over many pages, so any in the same slot will do. */
    uint64_t distance = most(site->address, fault->address) - least(site->address, fault->address);
    return site->reason == ACCESS_OUT_OF_BOUNDS && site->space == ACCESS_IN_GLOBAL &&
           distance < ACCESS_UNIT_BYTES / 2;
}

/* The watch takes in whatever lies between a process's variables, and the host may write that. */
static bool is_watched(uint64_t address)
{
    const struct allocation *buffer = heap_find(address);
    return address - bounds_table->arena_start < bounds_table->arena_size ||
           (buffer && buffer->facts.kind == ALLOCATION_VARIABLE);
}

/* After a fault, a warp may not have got as far as using what it loaded. */
static bool race_counts(const struct access_site *site, bool after_fault)
{
    const struct patched_function *function = function_of(site);
    bool shared = site->space == ACCESS_IN_SHARED;
    return (shared || (is_watched(site->address) &&
                       (site->is_write || function->spreads_races || after_fault))) &&
           plain_access_at(function->code, site->pc - function->pc, shared);
}

static bool lanes_are_unordered(const struct access_site *site)
{
    const struct patched_function *function = function_of(site);
    return !ordering_joins_lanes(function->code, access_other_offset(site),
                                 site->pc - function->pc);
}

static bool lanes_update(const struct access_site *site)
{
    const struct patched_function *function = function_of(site);
    return plain_access_at(function->code, site->pc - function->pc, false) &&
           ordering_is_update(function->code, site->pc - function->pc);
}

/* For an access that did not kill the context. */
static bool is_error(const struct access_site *site, bool after_fault)
{
    switch (site->reason) {
    case ACCESS_WORD_READ:
        return !function_of(site)->swaps_words;
    case ACCESS_RACE:
        return race_counts(site, after_fault);
    case ACCESS_UNORDERED_LANES:
        return lanes_are_unordered(site);
    case ACCESS_LANES_MEET:
        return lanes_update(site);
    case ACCESS_RACE_SPREAD:
    case ACCESS_MISALIGNED:
    case ACCESS_WORD_ATOMIC:
        return false;
    default:
        return site->reason < ACCESS_FIRST_IN_REGION;
    }
}

/* Some sites only decide whether others of their kernel are errors. In one that swaps the word at a
 * buffer's end, a read of such a word is taken to serve that. */
static void note_habits(const struct access_site *sites, size_t count)
{
    for (const struct access_site *site = sites; site < sites + count; site++) {
        if (!__atomic_load_n(&site->ready, __ATOMIC_ACQUIRE))
            continue;
        function_of(site)->swaps_words |= site->reason == ACCESS_WORD_ATOMIC;
        function_of(site)->spreads_races |= site->reason == ACCESS_RACE_SPREAD;
    }
}

/* Of several accesses that can explain a fault, a bad one comes before a trace. Of a
 * race's sites, which make one finding, one that knows the other side comes first, and of those an
 * exact one. */
static int by_reason_and_pc(const void *left, const void *right)
{
    const struct access_site *a = left, *b = right;
    int traces = (a->reason >= ACCESS_FIRST_IN_REGION) - (b->reason >= ACCESS_FIRST_IN_REGION);
    int details = !a->detail - !b->detail;
    int exact = access_is_unordered(b) - access_is_unordered(a);
    return traces ?: details ?: exact ?: (a->pc > b->pc) - (a->pc < b->pc);
}

static bool is_running(const struct kernel *kernel)
{
    bool running = false;
    const struct operation *launch;
    for (uint64_t id = state.clock; !running && (launch = log_launch(id)); id--)
        running = (launch->kernel == kernel || launch->replay) && !fence_passed(launch->fence);
    return running;
}

/* Moves the entries to `taken`, and returns how many. Those that are judged together with what
 * their kernel does next stay until it has finished. */
static size_t take(struct access_site *table, struct access_site *taken, bool all)
{
    size_t count = 0;
    for (struct access_site *site = table; site < table + ACCESS_SITES; site++) {
        if (!__atomic_load_n(&site->ready, __ATOMIC_ACQUIRE))
            continue;
        if (!all && site->reason != ACCESS_OUT_OF_BOUNDS && is_running(function_of(site)->kernel)) {
            __atomic_store_n(&bounds_table->has_sites, 1, __ATOMIC_RELAXED);
            continue;
        }
        taken[count++] = *site;
        site->ready = site->count = 0;
        __atomic_store_n(&site->key, 0, __ATOMIC_RELEASE);
    }
    return count;
}

bool accesses_explain(const struct record_incident *fault)
{
    static LARGE_TABLE struct access_site sites[2 * ACCESS_SITES], overruns[RECENT_OVERRUNS];
    static size_t overrun_count;
    if (!bounds_table)
        return copy_records_explain(fault);
    LOCK_HOLD(&lock);
    access_note_reading();
    size_t count = 0;
    if (__atomic_exchange_n(&bounds_table->has_sites, 0, __ATOMIC_ACQUIRE) || fault) {
        count = take(bounds_table->sites, sites, fault);
        count += take(bounds_table->traces, sites + count, fault);
        note_habits(sites, count);
        note_habits(bounds_table->sites, ACCESS_SITES);
    }
    qsort(sites, count, sizeof *sites, by_reason_and_pc);
    bool explained = false;
    for (size_t i = 0; i < count; i++) {
        const struct access_site *site = &sites[i];
        bool is_cause = !explained && caused(site, fault);
        if (site->reason == ACCESS_UNWRITTEN)
            unwritten_judge(site, function_of(site), (struct access_origin){0});
        else if (is_cause || is_error(site, fault))
            access_report(site, function_of(site), is_cause ? fault : NULL, NULL);
        explained |= is_cause;
        if (!fault && site->reason == ACCESS_OUT_OF_BOUNDS)
            overruns[overrun_count++ % RECENT_OVERRUNS] = *site;
    }
    /* Another thread can have reported the access before the context died of it. */
    for (size_t i = 0; i < least(overrun_count, RECENT_OVERRUNS); i++)
        explained |= caused(&overruns[i], fault) && is_running(function_of(&overruns[i])->kernel);
    return explained;
}

void accesses_collect(void)
{
    accesses_explain(NULL);
}
