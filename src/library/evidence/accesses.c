/* Turns what the patches of --thorough have seen into incidents. */
#include "evidence/accesses.h"

#include "base/lock.h"
#include "evidence/publish.h"
#include "heap/bounds.h"
#include "record/journal.h"
#include "stacks/stacks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* An access further below the stack than this is taken for a bad index, not for an overflow. */
enum { LARGEST_FRAME = 64 << 10 };

static struct lock lock = LOCK_INITIALIZER(LOCK_ACCESSES);
static struct patched_function *functions[ACCESS_KERNELS];
static size_t function_count;
static _Atomic bool host_memory_registered;

struct access_kernel *accesses_enrol(struct patched_function *function)
{
    lock_take(&lock);
    size_t index = least(function_count++, ACCESS_KERNELS - 1);
    LL_PREPEND(functions[index], function);
    lock_release(&lock);
    return &bounds_table->kernels[index];
}

void accesses_withdraw(const struct access_kernel *place, struct patched_function *function)
{
    lock_take(&lock);
    LL_DELETE(functions[place - bounds_table->kernels], function);
    lock_release(&lock);
}

bool accesses_is_shared(const struct access_kernel *place)
{
    return place == &bounds_table->kernels[ACCESS_KERNELS - 1];
}

void accesses_note_host_registration(void)
{
    host_memory_registered = true;
}

static bool holds(const struct patched_function *function, uint64_t pc)
{
    return pc - function->pc < function->size;
}

/* Among functions that share a place, the instruction tells. Failing that, the newest is taken. */
static struct patched_function *function_of(const struct access_site *site)
{
    static struct kernel nameless = {.name = ""};
    static struct patched_function unloaded = {.kernel = &nameless};
    struct patched_function *newest =
        functions[(const struct access_kernel *)site->kernel - bounds_table->kernels];
    for (struct patched_function *each = newest; each; each = each->next) {
        if (holds(each, site->pc))
            return each;
    }
    return newest ? newest : &unloaded;
}

/* Returns the file's path to free, or NULL. */
static char *save_cubin(const struct patched_function *function)
{
    const void *cubin = function->cubin;
    char *path;
    if (!cubin || !journal_path() ||
        asprintf(&path, "%s.%016lx.cubin", journal_path(),
                 record_checksum(cubin, function->cubin_size)) < 0)
        return NULL;
    FILE *file = fopen(path, "wbxe");
    if (file) {
        fwrite(cubin, 1, function->cubin_size, file);
        fclose(file);
    }
    return path;
}

/* Of a graph's nodes with this kernel, one that was given the buffer is the likeliest. */
static bool add_node(struct incident *incident, const struct operation *launch,
                     const struct kernel *kernel, const struct allocation *buffer)
{
    const struct replay *replay = replay_find(launch->replay);
    const struct replay_node *chosen = NULL;
    for (uint32_t i = replay ? replay->node_count : 0; i-- > 0;) {
        const struct replay_node *node = &replay->nodes[i];
        if (node->launch.kernel == kernel &&
            (!chosen || operation_mentions(&node->launch, buffer) ||
             !operation_mentions(&chosen->launch, buffer)))
            chosen = node;
    }
    if (chosen)
        incident_add_node(incident, launch, replay, chosen);
    return chosen != NULL;
}

/* Returns the launch's stack. */
static uint32_t add_latest_launch(struct incident *incident, const struct kernel *kernel,
                                  const struct allocation *buffer)
{
    const struct operation *launch;
    for (uint64_t id = state.clock; (launch = log_launch(id)); id--) {
        if (!launch->fence.stream || (launch->replay ? !add_node(incident, launch, kernel, buffer)
                                                     : launch->kernel != kernel))
            continue;
        if (!launch->replay)
            incident_add_launch(incident, launch);
        incident->facts.device = launch->fence.stream->context->device->ordinal;
        return launch->stack;
    }
    return 0;
}

static void add_owner(struct incident *incident, struct allocation *buffer)
{
    incident_add_allocation(incident, buffer);
    /* These need not be arguments, and a pool's own buffer would make the address look harmless. */
    if (buffer &&
        (buffer->facts.kind >= ALLOCATION_DECLARED || incident->facts.flags & INCIDENT_UNWRITTEN))
        incident->facts.allocation = buffer->facts.id;
    if (buffer && incident->facts.access == ACCESS_WRITE)
        buffer->overrun_seen = state.clock;
}

static bool is_host_pointer(const struct access_site *site)
{
    state_lock();
    bool known = heap_find(site->address) || allocation_recall(site->address);
    state_unlock();
    return !known && incident_address_is_host(site->address);
}

static uint32_t flags_for(const struct access_site *site)
{
    if (site->reason == ACCESS_UNWRITTEN)
        return INCIDENT_UNWRITTEN;
    if (site->reason == ACCESS_FIRST_IN_REGION && is_host_pointer(site))
        return INCIDENT_HOST_ADDRESS;
    bool near_stack = site->address + site->limit + LARGEST_FRAME >= bounds_table->stack_top;
    return site->reason == ACCESS_BELOW_STACK && near_stack ? INCIDENT_STACK_OVERFLOW : 0;
}

static void report(const struct access_site *site, const struct record_incident *fault)
{
    const struct patched_function *function = function_of(site);
    struct record_incident facts = {.type = INCIDENT_ACCESS,
                                    .flags = INCIDENT_HAS_ADDRESS | flags_for(site),
                                    .access = site->is_write ? ACCESS_WRITE : ACCESS_READ,
                                    .address = site->address,
                                    .length = site->size,
                                    .count = site->count,
                                    .error = fault ? fault->error : 0,
                                    .space = site->space,
                                    .limit = site->limit};
    bool inside = holds(function, site->pc);
    struct record_site where = {.offset = inside ? site->pc - function->pc : RECORD_OUTSIDE_KERNEL};
    memcpy(where.block, site->block, sizeof where.block);
    memcpy(where.thread, site->thread, sizeof where.thread);
    char *cubin = inside ? save_cubin(function) : NULL;

    struct incident incident;
    incident_begin(&incident, facts, NULL, cubin ? basename(cubin) : NULL);
    free(cubin);
    frame_add(&incident.frame, RECORD_SITE, &where, sizeof where);
    frame_add_text(&incident.frame, function->kernel->name);
    state_lock();
    struct allocation *buffer =
        site->space == ACCESS_IN_GLOBAL ? heap_find_innermost(site->address) : NULL;
    if (!buffer && site->reason == ACCESS_FIRST_IN_REGION)
        buffer = allocation_recall(site->address);
    uint32_t stack = add_latest_launch(&incident, function->kernel, buffer);
    add_owner(&incident, buffer);
    /* The compiler makes several loads of one line, and they all see the same unwritten buffer. */
    uint64_t place = site->reason == ACCESS_UNWRITTEN
                         ? hash_mix(function->kernel->hash, buffer ? buffer->facts.stack : 0)
                         : site->pc;
    state_unlock();
    incident.key = hash_mix(hash_mix(incident.key, place), 2 * (uint64_t)stack + (fault != NULL));
    incident_publish(&incident);
}

/* A region's first access may have been a good one, unless the device has none of that region. */
static bool is_beside_fault(const struct access_site *site, const struct record_incident *fault)
{
    if (site->address / processor_page_size() == fault->address / processor_page_size())
        return true;
    return site->address / ACCESS_REGION_BYTES == fault->address / ACCESS_REGION_BYTES &&
           !host_memory_registered && is_host_pointer(site);
}

static bool caused(const struct access_site *site, const struct record_incident *fault)
{
    if (!fault)
        return false;
    if (site->reason == ACCESS_MISALIGNED)
        return fault->error == CUDA_ERROR_MISALIGNED_ADDRESS;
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

/* Libraries load unwritten bytes of their own scratch memory and results, and discard them. So a
 * library's kernel is accused only over a buffer that the program made and no such kernel has had.
 * make_graphed_callables warms up on unwritten gradients, and discards the results. */
static bool unwritten_counts(const struct access_site *site)
{
    const struct kernel *kernel = function_of(site)->kernel;
    if (kernel->origin != KERNEL_OF_LIBRARY)
        return kernel->origin == KERNEL_OF_PROGRAM;
    state_lock();
    const struct allocation *buffer =
        site->space == ACCESS_IN_GLOBAL ? heap_find(site->address) : NULL;
    const struct operation *first = buffer ? log_launch(buffer->first_library_launch) : NULL;
    bool is_first = first && first->id == state.clock && first->kernel == kernel;
    uint32_t made = is_first ? buffer->facts.stack : 0, launched = is_first ? first->stack : 0;
    state_unlock();
    return is_first && !stacks_share_python_call(made, launched) &&
           !stacks_called_from_gpu_library(made) && !stacks_in_torch_graphs(made, NULL);
}

/* In a kernel that swaps such a word, a read of one is taken to serve that. */
static void note_word_atomics(const struct access_site *sites, size_t count)
{
    for (const struct access_site *site = sites; site < sites + count; site++) {
        if (__atomic_load_n(&site->ready, __ATOMIC_ACQUIRE) && site->reason == ACCESS_WORD_ATOMIC)
            function_of(site)->swaps_words = true;
    }
}

/* Of several accesses that can explain a fault, a bad one comes before a trace. */
static int by_reason_and_pc(const void *left, const void *right)
{
    const struct access_site *a = left, *b = right;
    int traces = (a->reason >= ACCESS_FIRST_IN_REGION) - (b->reason >= ACCESS_FIRST_IN_REGION);
    return traces ? traces : (a->pc > b->pc) - (a->pc < b->pc);
}

static bool is_running(const struct kernel *kernel)
{
    state_lock();
    bool running = false;
    const struct operation *launch;
    for (uint64_t id = state.clock; !running && (launch = log_launch(id)); id--)
        running = (launch->kernel == kernel || launch->replay) && !fence_passed(launch->fence);
    state_unlock();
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
    static struct access_site sites[2 * ACCESS_SITES];
    if (!bounds_table)
        return false;
    lock_take(&lock);
    size_t count = 0;
    if (__atomic_exchange_n(&bounds_table->has_sites, 0, __ATOMIC_ACQUIRE) || fault) {
        count = take(bounds_table->sites, sites, fault);
        count += take(bounds_table->traces, sites + count, fault);
        note_word_atomics(sites, count);
        note_word_atomics(bounds_table->sites, ACCESS_SITES);
    }
    qsort(sites, count, sizeof *sites, by_reason_and_pc);
    bool explained = false;
    for (size_t i = 0; i < count; i++) {
        const struct access_site *site = &sites[i];
        bool is_cause = !explained && caused(site, fault);
        if (is_cause || site->reason == ACCESS_OUT_OF_BOUNDS ||
            (site->reason == ACCESS_UNWRITTEN && unwritten_counts(site)) ||
            (site->reason == ACCESS_WORD_READ && !function_of(site)->swaps_words))
            report(site, is_cause ? fault : NULL);
        explained |= is_cause;
    }
    lock_release(&lock);
    return explained;
}

void accesses_collect(void)
{
    accesses_explain(NULL);
}
