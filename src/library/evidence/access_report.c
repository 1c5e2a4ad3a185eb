/* Writes the incident for one site that the patches of --thorough have filled in. */
#include "evidence/access_report.h"

#include "base/platform.h"
#include "base/state.h"
#include "evidence/failures.h"
#include "evidence/publish.h"
#include "heap/bounds.h"
#include "heap/canaries.h"
#include "heap/marks.h"
#include "heap/zones.h"
#include "record/journal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An access further below the stack than this is taken for a bad index, not for an overflow. */
enum { LARGEST_FRAME = 64 << 10 };

enum { INSIDE_BUFFER = INCIDENT_DATA_RACE | INCIDENT_MARKED | INCIDENT_OUTSIDE_VIEW };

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

/* Launches up to these had finished when the sites were last read, and the time before. */
static uint64_t finished, finished_before;

void access_note_reading(void)
{
    const struct operation *next;
    finished_before = finished;
    while (finished < state.clock &&
           (!(next = log_launch(finished + 1)) || fence_passed(next->fence)))
        finished++;
}

/* Of a graph's nodes with this kernel, one that was given the buffer is the likeliest. */
static struct access_origin origin_in(const struct operation *launch, const struct kernel *kernel,
                                      const struct access_site *site,
                                      const struct allocation *buffer)
{
    const struct replay *replay = launch->replay ? replay_find(launch->replay) : NULL;
    struct access_origin origin = {.launch = launch->kernel == kernel ? launch->id : 0};
    for (uint32_t i = replay ? replay->node_count : 0; i-- > 0;) {
        const struct operation *node = &replay->nodes[i].launch;
        if (node->kernel == kernel &&
            (!origin.launch || operation_mentions(node, buffer) ||
             !operation_mentions(&replay->nodes[origin.node].launch, buffer)))
            origin = (struct access_origin){.launch = launch->id, .node = i};
    }
    if (replay && origin.launch && site->node - 1 < replay->node_count &&
        replay->nodes[site->node - 1].launch.kernel == kernel)
        origin.node = site->node - 1;
    return origin;
}

/* Returns what describes the kernel's launch, which for a graph is its node; or NULL. */
static const struct operation *work_of(const struct access_origin *origin,
                                       const struct replay **replay)
{
    const struct operation *launch = log_launch(origin->launch);
    *replay = launch && launch->replay ? replay_find(launch->replay) : NULL;
    if (*replay)
        return &(*replay)->nodes[origin->node].launch;
    return launch && launch->kernel ? launch : NULL;
}

/* The patches do not know their launch. It is taken to be the kernel's latest, unless another that
 * can have left the site was given the buffer. */
static struct access_origin guess_origin(const struct kernel *kernel,
                                         const struct access_site *site,
                                         const struct allocation *buffer)
{
    struct access_origin latest = {0};
    const struct operation *launch;
    for (uint64_t id = state.clock;
         (!latest.launch || id > finished_before) && (launch = log_launch(id)); id--) {
        struct access_origin origin = origin_in(launch, kernel, site, buffer);
        if (!launch->fence.stream || !origin.launch)
            continue;
        if (operation_mentions(work_of(&origin, &(const struct replay *){NULL}), buffer))
            return origin;
        latest = latest.launch ? latest : origin;
    }
    return latest;
}

const struct operation *access_work(const struct access_site *site,
                                    const struct patched_function *function,
                                    struct access_origin *origin)
{
    if (!origin->launch)
        *origin = guess_origin(function->kernel, site, heap_find_innermost(site->address));
    return work_of(origin, &(const struct replay *){NULL});
}

struct allocation *access_owner(const struct access_origin *origin, uint64_t address)
{
    const struct replay *replay;
    const struct operation *work = work_of(origin, &replay);
    struct allocation *given =
        work ? zones_owner(work->buffers, work->buffer_count, address) : NULL;
    return given ?: heap_find_innermost(address);
}

/* Returns the launch's stack. */
static uint32_t add_launch(struct incident *incident, const struct access_origin *origin)
{
    const struct replay *replay;
    if (!work_of(origin, &replay))
        return 0;
    const struct operation *launch = log_launch(origin->launch);
    if (replay)
        incident_add_node(incident, launch, replay, &replay->nodes[origin->node]);
    else
        incident_add_launch(incident, launch);
    incident->facts.device = launch->fence.stream->context->device->ordinal;
    return launch->stack;
}

static void add_mark(struct record_incident *facts, const struct access_site *site,
                     const struct allocation *buffer, uint64_t launch)
{
    struct mark mark;
    bool is_forbidden = site->reason == ACCESS_OUT_OF_BOUNDS || site->reason == ACCESS_WORD_READ;
    if (!buffer || !is_forbidden || site->space != ACCESS_IN_GLOBAL ||
        !marks_find(buffer, site->address, site->size, launch, &mark))
        return;
    incident_note_mark(facts, buffer, mark.stack);
}

static uint64_t distance_from(const struct view_bounds *view, uint64_t address)
{
    if (address < view->begin || address >= view->end)
        return address < view->begin ? view->begin - address : address - view->end + 1;
    uint64_t offset = address - view->begin;
    for (const struct view_level *level = view->levels;
         level < view->levels + VIEW_LEVELS && level->stride; level++) {
        if ((offset %= level->stride) >= level->width)
            return least(offset - level->width + 1, level->stride - offset);
    }
    return 0;
}

/* The patches do not say which it was, so the nearest is taken. */
static const struct view *nearest_view(const struct operation *launch, uint64_t address)
{
    const struct view *nearest = NULL;
    uint64_t least_distance = UINT64_MAX;
    for (const struct view *view = launch->views; view < launch->views + launch->view_count;
         view++) {
        uint64_t distance = distance_from(&view->bounds, address);
        if (distance < least_distance)
            nearest = view, least_distance = distance;
    }
    return nearest;
}

/* NULL if the access is no finding after all. An address in another buffer shows that it came from
 * another pointer. An atomic on 8 or 16 bits reads and swaps the enclosing word. */
static const struct view *view_left_by(const struct access_site *site,
                                       const struct operation *launch,
                                       const struct access_origin *origin)
{
    const struct view *view = !launch   ? NULL
                              : !origin ? nearest_view(launch, site->address)
                              : origin->view < launch->view_count ? &launch->views[origin->view]
                                                                  : NULL;
    const struct allocation *storage =
        view ? zones_owner(launch->buffers, launch->buffer_count, view->bounds.begin) : NULL;
    if (!storage || !allocation_contains(storage, site->address) ||
        view_holds(&view->bounds, site->address, site->size))
        return NULL;
    for (uint32_t i = 0; site->size == 4 && view->facts.item_size < 4 && i < site->size; i++) {
        if (view_holds(&view->bounds, site->address + i, 1))
            return NULL;
    }
    return view;
}

static void add_views(struct incident *incident, const struct operation *launch,
                      const struct view *left)
{
    frame_add(&incident->frame, RECORD_VIEW, &left->facts, sizeof left->facts);
    for (const struct view *view = launch->views; view < launch->views + launch->view_count;
         view++) {
        if (view != left)
            frame_add(&incident->frame, RECORD_VIEW, &view->facts, sizeof view->facts);
    }
}

static void add_owner(struct incident *incident, struct allocation *buffer)
{
    incident_add_allocation(incident, buffer);
    /* These need not be arguments, and a pool's own buffer would make the address look harmless. */
    if (buffer && (buffer->facts.kind >= ALLOCATION_DECLARED ||
                   incident->facts.flags & (INCIDENT_UNWRITTEN | INSIDE_BUFFER)))
        incident->facts.allocation = buffer->facts.id;
    if (buffer && incident->facts.access == ACCESS_WRITE &&
        !(incident->facts.flags & INSIDE_BUFFER))
        canaries_note_overrun(buffer);
}

bool access_is_to_host_memory(const struct access_site *site)
{
    bool known = heap_find(site->address) || allocation_recall(site->address);
    return !known && incident_address_is_host(site->address);
}

static uint32_t flags_for(const struct access_site *site)
{
    switch (site->reason) {
    case ACCESS_OUTSIDE_VIEW:
        return INCIDENT_OUTSIDE_VIEW;
    case ACCESS_UNWRITTEN:
        return INCIDENT_UNWRITTEN;
    case ACCESS_RACE:
        return INCIDENT_DATA_RACE;
    case ACCESS_UNORDERED:
        return INCIDENT_DATA_RACE | INCIDENT_UNORDERED;
    case ACCESS_UNORDERED_LANES:
        return INCIDENT_DATA_RACE | INCIDENT_UNORDERED | INCIDENT_IN_WARP;
    case ACCESS_LANES_MEET:
        return INCIDENT_DATA_RACE | INCIDENT_IN_WARP;
    case ACCESS_WRONG_MASK:
        return INCIDENT_WRONG_MASK;
    case ACCESS_SPLIT_BARRIER:
        return INCIDENT_SPLIT_BARRIER;
    case ACCESS_HEAP_OUT_OF_BOUNDS:
    case ACCESS_HEAP_BAD_FREE:
        return INCIDENT_DEVICE_HEAP;
    case ACCESS_HEAP_FREED:
    case ACCESS_HEAP_DOUBLE_FREE:
        return INCIDENT_DEVICE_HEAP | INCIDENT_WAS_FREED;
    case ACCESS_FIRST_IN_REGION:
        return access_is_to_host_memory(site) ? INCIDENT_HOST_ADDRESS : 0;
    case ACCESS_BELOW_STACK:
        return site->address + site->limit + LARGEST_FRAME >= bounds_table->stack_top
                   ? INCIDENT_STACK_OVERFLOW
                   : 0;
    default:
        return 0;
    }
}

/* The host knows nothing of this buffer but what the patch says. */
static void add_heap_buffer(struct incident *incident, const struct access_site *site)
{
    bool freed = incident->facts.flags & INCIDENT_WAS_FREED;
    struct record_allocation facts = {.id = INT64_MAX,
                                      .address = site->detail,
                                      .size = site->limit,
                                      .device = incident->facts.device,
                                      .kind = ALLOCATION_DEVICE_HEAP,
                                      .state = freed ? ALLOCATION_FREED : ALLOCATION_LIVE};
    frame_add(&incident->frame, RECORD_ALLOCATION, &facts, sizeof facts);
    incident->facts.allocation = facts.id;
}

static uint32_t trail_field(uint64_t trail, unsigned first, unsigned end)
{
    return (trail >> first) % (UINT64_C(1) << (end - first));
}

static void to_triple(uint32_t number, const uint32_t extent[2], uint32_t triple[3])
{
    for (int i = 0; i < 2; i++) {
        triple[i] = number % extent[i];
        number /= extent[i];
    }
    triple[2] = number;
}

uint64_t access_other_offset(const struct access_site *site)
{
    return (uint64_t)(trail_field(site->detail, 0, TRAIL_THREAD_AT) - 1) * ACCESS_INSTRUCTION_BYTES;
}

/* Of a load and a store, the load is reported, whichever came second. */
static struct access_site other_side_of(const struct access_site *site,
                                        const struct patched_function *function)
{
    struct access_site other = *site;
    uint64_t thread =
        (site->thread[2] * site->block_size[1] + site->thread[1]) * site->block_size[0] +
        site->thread[0];
    other.pc = function->pc + access_other_offset(site);
    other.is_write = false;
    other.detail =
        ((site->pc - function->pc) / ACCESS_INSTRUCTION_BYTES + 1) | thread << TRAIL_THREAD_AT;
    to_triple(trail_field(site->detail, TRAIL_THREAD_AT, TRAIL_BLOCK_AT), site->block_size,
              other.thread);
    return other;
}

static bool has_two_sides(const struct access_site *site)
{
    return site->reason == ACCESS_RACE || site->reason == ACCESS_LANES_MEET ||
           access_is_unordered(site) || site->reason == ACCESS_SPLIT_BARRIER;
}

static void add_other_site(struct incident *incident, const struct access_site *site)
{
    uint64_t trail = site->detail;
    struct record_site other = {.offset = access_other_offset(site)};
    to_triple(trail_field(trail, TRAIL_THREAD_AT, TRAIL_BLOCK_AT), site->block_size, other.thread);
    if (site->reason == ACCESS_RACE)
        to_triple(trail_field(trail, TRAIL_BLOCK_AT, TRAIL_CHANGE_AT), site->grid_size,
                  other.block);
    else
        memcpy(other.block, site->block, sizeof other.block);
    frame_add(&incident->frame, RECORD_OTHER_SITE, &other, sizeof other);
}

static void add_site(struct incident *incident, const struct access_site *site,
                     const struct patched_function *function)
{
    bool inside = accesses_function_holds(function, site->pc);
    struct record_site where = {.offset = inside ? site->pc - function->pc : RECORD_OUTSIDE_KERNEL};
    memcpy(where.block, site->block, sizeof where.block);
    memcpy(where.thread, site->thread, sizeof where.thread);
    frame_add(&incident->frame, RECORD_SITE, &where, sizeof where);
    frame_add_text(&incident->frame, function->kernel->name);
    if (site->detail && has_two_sides(site))
        add_other_site(incident, site);
}

/* Sites with the same place make one finding. The compiler makes several loads of one line, and
 * they all see the same unwritten or overwritten buffer. A race has two sides, and each can see the
 * other. */
static uint64_t place_of(const struct access_site *site, uint32_t flags,
                         const struct kernel *kernel, const struct allocation *buffer)
{
    if (site->reason != ACCESS_UNWRITTEN && !has_two_sides(site) && !(flags & INCIDENT_OVERWRITTEN))
        return site->pc;
    return hash_mix(hash_mix(kernel->hash, flags & ~(INCIDENT_UNORDERED | INCIDENT_IN_WARP)),
                    buffer ? buffer->facts.stack : 0);
}

void access_report(const struct access_site *site, const struct patched_function *function,
                   const struct record_incident *fault, const struct access_origin *origin)
{
    struct access_site swapped;
    if (access_is_unordered(site) && site->detail & TRAIL_OF_LOAD) {
        swapped = other_side_of(site, function);
        site = &swapped;
    }
    struct allocation *buffer = site->space != ACCESS_IN_GLOBAL ? NULL
                                : origin ? access_owner(origin, site->address)
                                         : heap_find_innermost(site->address);
    if (!buffer && site->reason == ACCESS_FIRST_IN_REGION)
        buffer = allocation_recall(site->address);
    struct access_origin known = origin ? *origin : guess_origin(function->kernel, site, buffer);
    const struct operation *launch = work_of(&known, &(const struct replay *){NULL});
    const struct view *view = NULL;
    if (site->reason == ACCESS_OUTSIDE_VIEW) {
        if (!(view = view_left_by(site, launch, origin)))
            return;
        buffer = access_owner(&known, site->address);
    }
    struct record_incident facts = {.type = INCIDENT_ACCESS,
                                    .flags = INCIDENT_HAS_ADDRESS | flags_for(site),
                                    .access = site->is_write ? ACCESS_WRITE : ACCESS_READ,
                                    .address = site->address,
                                    .length = site->size,
                                    .count = site->count,
                                    .error = fault ? fault->error : 0,
                                    .space = site->space,
                                    .limit = site->limit,
                                    .span_start = origin ? origin->span_start : 0,
                                    .span_end = origin ? origin->span_end : 0,
                                    .descriptor_stack = origin ? origin->descriptor_stack : 0};
    char *cubin = accesses_function_holds(function, site->pc) ? save_cubin(function) : NULL;
    struct incident incident;
    incident_begin(&incident, facts, NULL, cubin ? basename(cubin) : NULL);
    free(cubin);
    incident.unexplained = origin && origin->is_explained;
    add_site(&incident, site, function);
    if (view)
        add_views(&incident, launch, view);
    uint32_t stack = add_launch(&incident, &known);
    add_mark(&incident.facts, site, buffer, known.launch);
    add_owner(&incident, buffer);
    failures_add_latest(&incident.facts);
    uint64_t place = place_of(site, incident.facts.flags, function->kernel, buffer);
    if (facts.flags & INCIDENT_DEVICE_HEAP && site->limit)
        add_heap_buffer(&incident, site);
    incident.key = hash_mix(hash_mix(incident.key, place), 2 * (uint64_t)stack + (fault != NULL));
    incident.key += incident.facts.flags & (INCIDENT_MARKED | INCIDENT_OUTSIDE_VIEW);
    incident_publish(&incident);
}
