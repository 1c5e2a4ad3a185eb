/* Has checked copies leave footprints, and fetches those that are wanted.
 *
 * They lie in a ring on the device. Most are never fetched, since the program orders all that comes
 * later. Making one slows a kernel severalfold, so a routine launch has none, unless streams have
 * shared some buffer that was made where one of its own was. */
#include "checks/streams/recording.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "base/tally.h"
#include "checks/checked/nodes.h"
#include "checks/streams/stream_reuse.h"
#include "evidence/await.h"

#include <stdlib.h>
#include <utlist.h>

enum { RING_SLOTS = 1 << 13, LAUNCH_SLOTS = 2 * FOOTPRINT_BUFFERS, NOVEL_LAUNCHES = 2 };

#define SLOT_BYTES sizeof(struct access_footprint)

/* A launch takes up to a millisecond longer with a footprint, so these come to 2% of the time. */
static struct allowance routine_launches = {.burst = 1024, .interval = 50 * MILLISECONDS};

struct recorded {
    struct past_operation operation;
    struct fence fence;
    struct watch watch;
    uint64_t position;
    struct recorded *prev, *next;
};

struct ring {
    CUdeviceptr memory;
    uint64_t taken;           /* slots, in all */
    struct recorded *put_off; /* oldest first */
};
PART_OF(struct context, struct ring, ring_of)

bool recording_meet(struct allocation *buffer, const struct stream *stream)
{
    static LARGE_TABLE struct tally shared_sites;
    uint64_t site = hash_mix(1, buffer->facts.stack);
    buffer->first_stream = buffer->first_stream ?: stream;
    if (buffer->first_stream != stream)
        tally_add(&shared_sites, site);
    return tally_count(&shared_sites, site);
}

/* A launch's slots do not wrap around, so as many again may be passed over. */
bool recording_has_room(const struct context *context)
{
    const struct ring *ring = ring_of(context);
    return !ring->put_off ||
           (!order_precedes_all(ring->put_off->operation.point) &&
            ring->taken - ring->put_off->position <= RING_SLOTS - 2 * LAUNCH_SLOTS);
}

static bool is_wanted(const struct work *work)
{
    static LARGE_TABLE struct tally sites;
    const struct operation *launch = work->operation;
    bool is_shared = work->ahead || work->kernel->leads_early;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        is_shared |= recording_meet(launch->buffers[i], work->stream) ||
                     stream_reuse_may_race(launch->buffers[i]);
    if (is_shared && !work->checked.is_checkable)
        journal_note("--checks=streams did not see what NVIDIA's libraries touch. Add --thorough.");
    return work->checked.copy &&
           (is_shared ||
            tally_add(&sites, hash_mix(work->kernel->hash, work->stack)) < NOVEL_LAUNCHES ||
            allowance_take(&routine_launches, 1));
}

void recording_begin(struct work *work)
{
    struct ring *ring = ring_of(work->context);
    struct watch *watch = &work->watch;
    if (settings.thorough || !is_wanted(work))
        return;
    ENTER_CONTEXT(work->context);
    RELAX_CAPTURE_MODE;
    if (!ring->memory && DRIVER(cuMemAlloc_v2(&ring->memory, RING_SLOTS * SLOT_BYTES))) {
        journal_note("--checks=streams left out some launches: the GPU had no room for it.");
        return;
    }
    watch->flags |= COPY_WATCH_FOOTPRINTS;
    watch->is_early = work->ahead;
    watch_list(watch, work->checked.copy, work->operation, false);
    if (ring->taken % RING_SLOTS + watch_slots(watch) > RING_SLOTS)
        ring->taken = round_up(ring->taken, RING_SLOTS);
    watch->footprints = ring->memory + ring->taken % RING_SLOTS * SLOT_BYTES;
    ring->taken += watch_slots(watch);
    work->early = watch_early(watch);
    if (watch->count)
        DRIVER(cuMemsetD32Async(watch->footprints, 0, watch_slots(watch) * SLOT_BYTES / 4,
                                work->stream->key.cu_stream));
}

/* Another thread may want to wait for it, and may not be able to use its stream. */
void recording_end(struct work *work)
{
    if (work->watch.footprints)
        work->after = stream_mark(work->stream);
}

static struct turn_results *fetch(struct fence fence, uint64_t footprints, size_t count)
{
    if (!fence_passed(fence))
        await_launch(fence, &(bool){false});
    struct context *context = fence.stream ? fence.stream->context : NULL;
    const struct stream *own = context && context_alive(context) ? stream_own(context) : NULL;
    if (!own || !fence_passed(fence))
        return NULL;
    struct turn_results *results =
        calloc_or_die(1, offsetof(struct turn_results, footprints) + count * SLOT_BYTES);
    ENTER_CONTEXT(context);
    RELAX_CAPTURE_MODE;
    if (count && (DRIVER(cuMemcpyDtoHAsync_v2(results->footprints, footprints, count * SLOT_BYTES,
                                              own->key.cu_stream)) ||
                  DRIVER(cuStreamSynchronize(own->key.cu_stream)))) {
        free(results);
        return NULL;
    }
    results->count = count;
    return results;
}

static struct turn_results *fetch_launch(struct fence fence, const struct watch *watch)
{
    struct turn_results *results = fetch(fence, watch->footprints, watch_slots(watch));
    if (results)
        watch_label(watch, results->footprints, 0);
    return results;
}

struct turn_results *recording_fetch(struct work *work)
{
    if (!work->replay)
        return fetch_launch(work->after, &work->watch);
    struct turn_results *results =
        fetch(work->after, work->nodes->footprints, work->nodes->footprint_count);
    if (results)
        nodes_label(work->nodes, results->footprints);
    return results;
}

void recording_put_off(struct work *work)
{
    struct ring *ring = ring_of(work->context);
    struct recorded *entry = calloc_or_die(1, sizeof *entry);
    *entry = (struct recorded){history_describe(work->operation), work->after, work->watch,
                               .position = ring->taken - watch_slots(&work->watch)};
    work->watch.ranges = NULL;
    DL_APPEND(ring->put_off, entry);
}

static bool has(const struct recorded *entry, const struct allocation *buffer)
{
    bool found = !buffer;
    for (uint32_t i = 0; !found && i < entry->watch.count; i++)
        found = entry->watch.ranges[i].begin == buffer->facts.address &&
                buffer->facts.born < entry->operation.launch;
    return found;
}

bool recording_take(const struct context *context, const struct allocation *buffer,
                    struct past_operation *operation, struct turn_results **results)
{
    struct ring *ring = ring_of(context);
    struct recorded *entry = ring->put_off;
    while (entry && !has(entry, buffer))
        entry = entry->next;
    if (!entry)
        return false;
    DL_DELETE(ring->put_off, entry);
    *operation = entry->operation;
    *results =
        order_precedes_all(operation->point) ? NULL : fetch_launch(entry->fence, &entry->watch);
    free(entry->watch.ranges);
    free(entry);
    return true;
}
