/* Turns what the patches of --thorough have seen into incidents. */
#include "fault/accesses.h"

#include "fault/incident.h"
#include "heap/bounds.h"
#include "journal/journal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Atomic, as only the device orders the watchdog's reads after a launching thread's writes. */
static struct patched_function *_Atomic functions[ACCESS_KERNELS];
static _Atomic size_t function_count;

struct access_kernel *accesses_enrol(struct patched_function *function)
{
    size_t index = function_count++;
    if (index >= ACCESS_KERNELS)
        return NULL;
    functions[index] = function;
    return &bounds_table->kernels[index];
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
static bool add_node(struct incident *incident, const struct launch *launch,
                     const struct kernel *kernel, const struct allocation *buffer)
{
    const struct replay *replay = replay_find(launch->replay);
    const struct replay_node *chosen = NULL;
    for (uint32_t i = replay ? replay->node_count : 0; i-- > 0;) {
        const struct replay_node *node = &replay->nodes[i];
        if (node->launch.kernel == kernel && (!chosen || launch_mentions(&node->launch, buffer) ||
                                              !launch_mentions(&chosen->launch, buffer)))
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
    const struct launch *launch;
    for (uint64_t id = state.clock; (launch = history_get(id)); id--) {
        if (!launch->fence.lane || (launch->replay ? !add_node(incident, launch, kernel, buffer)
                                                   : launch->kernel != kernel))
            continue;
        if (!launch->replay)
            incident_add_launch(incident, launch);
        incident->facts.device = launch->fence.lane->context->device->ordinal;
        return launch->stack;
    }
    return 0;
}

static void add_owner(struct incident *incident, struct allocation *buffer)
{
    incident_add_allocation(incident, buffer);
    /* These need not be arguments, and a pool's own buffer would make the address look harmless. */
    if (buffer && buffer->facts.kind >= ALLOCATION_DECLARED)
        incident->facts.allocation = buffer->facts.id;
    if (buffer && incident->facts.access == ACCESS_WRITE)
        buffer->overrun_seen = state.clock;
}

static void report(const struct access_site *site, const struct record_incident *fault)
{
    const struct access_kernel *place = (const struct access_kernel *)site->kernel;
    const struct patched_function *function = functions[place - bounds_table->kernels];
    struct record_incident facts = {.type = INCIDENT_ACCESS,
                                    .flags = INCIDENT_HAS_ADDRESS,
                                    .access = site->is_write ? ACCESS_WRITE : ACCESS_READ,
                                    .address = site->address,
                                    .length = site->size,
                                    .count = site->count,
                                    .error = fault ? fault->error : 0,
                                    .space = site->space,
                                    .limit = site->limit};
    bool inside = site->pc - function->pc < function->size;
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
        site->space == ACCESS_IN_GLOBAL ? shadow_find_innermost(site->address) : NULL;
    uint32_t stack = add_latest_launch(&incident, function->kernel, buffer);
    add_owner(&incident, buffer);
    state_unlock();
    incident.key =
        hash_mix(hash_mix(incident.key, site->pc), 2 * (uint64_t)stack + (fault != NULL));
    incident_publish(&incident);
}

/* One instruction's threads can spread over many pages, so any in the same slot will do. */
static bool caused(const struct access_site *site, const struct record_incident *fault)
{
    if (!fault || fault->error != CUDA_ERROR_ILLEGAL_ADDRESS)
        return false;
    if (!(fault->flags & INCIDENT_HAS_ADDRESS))
        return true;
    uint64_t distance = most(site->address, fault->address) - least(site->address, fault->address);
    return site->space == ACCESS_IN_GLOBAL && distance < ACCESS_UNIT_BYTES / 2;
}

static int by_pc(const void *left, const void *right)
{
    const struct access_site *a = left, *b = right;
    return (a->pc > b->pc) - (a->pc < b->pc);
}

bool accesses_explain(const struct record_incident *fault)
{
    static struct access_site sites[ACCESS_SITES];
    if (!bounds_table)
        return false;
    pthread_mutex_lock(&lock);
    size_t count = 0;
    if (__atomic_exchange_n(&bounds_table->has_sites, 0, __ATOMIC_ACQUIRE) || fault) {
        for (size_t i = 0; i < ACCESS_SITES; i++) {
            struct access_site *site = &bounds_table->sites[i];
            if (!__atomic_load_n(&site->ready, __ATOMIC_ACQUIRE))
                continue;
            sites[count++] = *site;
            site->ready = site->count = 0;
            __atomic_store_n(&site->pc, 0, __ATOMIC_RELEASE);
        }
    }
    qsort(sites, count, sizeof *sites, by_pc);
    bool explained = false;
    for (size_t i = 0; i < count; i++) {
        bool fatal = !explained && caused(&sites[i], fault);
        report(&sites[i], fatal ? fault : NULL);
        explained |= fatal;
    }
    pthread_mutex_unlock(&lock);
    return explained;
}

void accesses_collect(void)
{
    accesses_explain(NULL);
}
