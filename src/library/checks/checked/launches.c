/* Launches a checked copy in the place of a kernel, outside graphs. */
#include "checks/checked/launches.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "checks/checked/choice.h"
#include "checks/checked/constants.h"
#include "checks/checked/support.h"
#include "checks/checked/upload.h"
#include "evidence/copy_records.h"
#include "heap/marks.h"
#include "record/journal.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Mapping a buffer takes about 0.1 microseconds, so the whole heap's maps come to 2% of the time.
 */
static struct allowance heap_maps_made = {.burst = 1 << 20, .interval = 5 * MICROSECONDS};

/* Each thread has one. */
struct workspace {
    void *memory; /* the added parameter, the arguments, and pointers to those */
    size_t size;
    struct large_map large;
    bool needs_upload;
    uint64_t heap_key; /* of the heap that `large` maps; 0 if it has only some buffers */
    bool heap_may_change;
};

static pthread_key_t key;
static THREAD_LOCAL struct workspace *own;

static void release(void *workspace)
{
    own = workspace;
    large_map_release(&own->large);
    free(own->memory);
    free(own);
    own = NULL;
}

static void make_key(void)
{
    pthread_key_create(&key, release);
}

static void *reserve(size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!own) {
        pthread_once(&once, make_key);
        pthread_setspecific(key, own = calloc_or_die(1, sizeof *own));
    }
    if (size > own->size) {
        free(own->memory);
        own->memory = calloc_or_die(own->size = size, 1);
    }
    return own->memory;
}

/* Loading a module can wait for running kernels, and those may be waiting for the host. */
void checked_choose(struct checked_launch *checked, const struct launch_call *call,
                    struct kernel *kernel, struct context *context, uint32_t stack)
{
    *checked = (struct checked_launch){0};
    if (!checked_in_use(context->device))
        return;
    bool is_whole = call->block[0] && (call->parameters || call->extra || !kernel->parameter_count);
    bool wanted = is_whole && kernel->selected && choice_takes_launch(call, kernel, stack);
    const struct copy *copy = copy_for(call, kernel, context, wanted && !streams_wait_for_host());
    checked->is_checkable = copy->is_checkable;
    checked->copy = wanted && copy->function ? copy : NULL;
    checked->is_sure = checked->copy && !copy->facts.gap && !copy->facts.follows_memory;
}

static uint64_t heap_key(const struct operation *launch, const struct device *device)
{
    uint64_t hash = hash_mix(hash_mix((uintptr_t)device + marks_version(), allocation_newest_id()),
                             allocation_count(device) << 32 | pooled_round());
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (!allocation_live(launch->buffers[i]) || launch->buffers[i]->device != device)
            hash = hash_mix(hash, launch->buffers[i]->facts.id);
    }
    return hash | 1;
}

/* Returns whether the large map now has the whole heap. */
static bool map_heap(const struct copy *copy, const struct operation *launch)
{
    const struct device *device = copy->context->device;
    uint64_t now = heap_key(launch, device);
    if (now == own->heap_key)
        return true;
    if (!allowance_take(&heap_maps_made, allocation_count(device)))
        return false;
    own->heap_may_change = large_map_fill(&own->large, copy, launch, ZONES_NOW, device);
    own->heap_key = now;
    return true;
}

void checked_describe(struct checked_launch *checked, const struct operation *launch)
{
    const struct copy *copy = checked->copy;
    const struct kernel *kernel = launch->kernel;
    if (checked->is_checkable)
        choice_count(launch->kernel, copy);
    if (!copy || launch->argument_bytes < kernel->parameter_bytes) {
        checked->copy = NULL;
        return;
    }
    size_t added_bytes = copy->facts.parameter_bytes;
    size_t argument_bytes = round_up(kernel->parameter_bytes, 8);
    char *added =
        reserve(added_bytes + argument_bytes + (kernel->parameter_count + 1) * sizeof(void *));
    checked->parameters = (void **)(added + added_bytes + argument_bytes);
    added_list_parameters(checked->parameters, kernel,
                          memcpy(added + added_bytes, launch->arguments, kernel->parameter_bytes),
                          added);
    own->needs_upload = !added_describe(added, copy, launch, ZONES_NOW);
    bool has_heap = copy->facts.follows_memory && map_heap(copy, launch);
    if (own->needs_upload && !has_heap) {
        large_map_fill(&own->large, copy, launch, ZONES_NOW, NULL);
        own->heap_key = 0;
    }
    own->needs_upload |= has_heap;
    /* A kernel that runs long can be handed a new buffer at the addresses of an old one. */
    ((struct copy_header *)added)->never_skip |= has_heap && own->heap_may_change;
    ((struct copy_header *)added)->ticket = copy_ticket_of_launch(launch->id);
    checked->function = copy->function;
    checked->is_complete = !copy->facts.gap && has_heap == copy->facts.follows_memory;
}

static void give_watch(const struct copy *copy, const struct operation *launch, struct watch *watch,
                       struct stream *stream)
{
    struct large_map large = {0};
    if (!watch->ranges)
        watch_list(watch, copy, launch, false);
    if (!watch_describe(own->memory, copy, launch, watch, &large))
        watch_place(own->memory, copy, watch, upload_for_stream(stream, &large));
    large_map_release(&large);
}

void checked_finish(struct checked_launch *checked, const struct operation *launch,
                    struct watch *watch, struct stream *stream)
{
    const struct copy *copy = checked->copy;
    if (copy && (watch->flags |= watch_own_flags(copy)))
        give_watch(copy, launch, watch, stream);
    if (copy && own->needs_upload) {
        struct copy_header *header = own->memory;
        header->map = upload_for_stream(stream, &own->large);
        checked->is_complete &= header->map != 0;
    }
    if (copy && !constants_bring(&copy->constants, stream))
        *checked = (struct checked_launch){.is_checkable = true};
}

void checked_exchange(struct checked_launch *checked, struct launch_call *call)
{
    struct checked_launch was = *checked;
    checked->function = call->function, call->function = was.function;
    checked->parameters = call->parameters, call->parameters = was.parameters;
    checked->extra = call->extra, call->extra = was.extra;
}
