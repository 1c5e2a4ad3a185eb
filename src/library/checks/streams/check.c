/* --checks=streams: compares what each operation touches with what earlier ones did. */
#include "checks/check.h"

#include "base/platform.h"
#include "base/state.h"
#include "checks/checked/nodes.h"
#include "checks/streams/branches.h"
#include "checks/streams/race.h"
#include "checks/streams/recording.h"
#include "checks/streams/stream_reuse.h"
#include "evidence/visible.h"
#include "record/journal.h"
#include "stacks/stacks.h"

#include <stdlib.h>

/* A value that one kernel writes and another polls is no wider than this. */
enum { FLAG_BYTES = 8 };

/* What an operation has done to one buffer. */
struct touch {
    struct allocation *buffer;
    const struct access_footprint *footprint;
};

/* Operations up to this serial number may be ordered by something unseen. */
static uint64_t excused_until;

/* No operation up to now is accused of a race after this. */
static void excuse_all(__attribute__((unused)) struct work *work)
{
    excused_until = log_newest_serial();
}

static bool writes(const struct access_footprint *footprint)
{
    uint32_t written = 0;
    for (size_t i = 0; i < FOOTPRINT_WORDS; i++)
        written |= footprint->bytes[FOOTPRINT_WRITTEN][i];
    return written;
}

/* The next earlier use of the buffer that has no order with the stream, after `use` if not NULL. */
static const struct past_use *next_unordered(const struct allocation *buffer,
                                             const struct past_use *use,
                                             const struct stream *stream)
{
    const struct history *history = buffer->history;
    if (!history)
        return NULL;
    for (use = use ? use + 1 : history->uses; use < history->uses + history->count; use++) {
        if (!order_precedes(use->operation.point, stream))
            return use;
    }
    return NULL;
}

/* Kernels can order themselves through a flag. The signs are atomics on bytes that both use, or a
 * clash as small as a flag: beside a larger one, or in a kernel that was given nothing else. */
static void look_for_flags(const struct touch *touches, size_t count,
                           const struct operation *launch)
{
    const struct stream *stream = launch->fence.stream;
    uint64_t small_clash = 0;
    bool large_clash = false;
    for (const struct touch *touch = touches; touch < touches + count; touch++) {
        for (const struct past_use *use = NULL;
             (use = next_unordered(touch->buffer, use, stream));) {
            uint64_t serial = use->operation.point.serial;
            struct clash clash = history_clash(&use->footprint, touch->footprint);
            bool atomics = use->footprint.has_atomics || touch->footprint->has_atomics;
            if (atomics && clash.bytes <= FLAG_BYTES &&
                history_overlap(&use->footprint, touch->footprint))
                excused_until = most(excused_until, serial);
            if (clash.bytes && clash.bytes <= FLAG_BYTES && !clash.later_writes &&
                use->operation.launch)
                small_clash = most(small_clash, serial);
            large_clash |= clash.bytes > FLAG_BYTES;
        }
    }
    if (large_clash || (launch->buffer_count == 1 && count == 1 && !writes(touches->footprint)))
        excused_until = most(excused_until, small_clash);
}

/* Sets `*race` to the clash with the newest earlier operation, if that is newer than the one there.
 */
static void look_for_race(const struct touch *touch, struct race *race)
{
    const struct stream *stream = race->later.point.stream;
    for (const struct past_use *use = NULL; (use = next_unordered(touch->buffer, use, stream));) {
        struct clash clash = history_clash(&use->footprint, touch->footprint);
        if (!clash.bytes || use->operation.point.serial <= race->earlier.point.serial ||
            stacks_begin_capture(use->operation.stack))
            continue;
        *race = race_of(use->operation, race->later, clash, touch->buffer);
    }
}

/* An operation gets one finding at most. */
static void compare(struct past_operation operation, const struct touch *touches, size_t count)
{
    struct race race = {.later = operation};
    for (const struct touch *touch = touches; touch < touches + count; touch++) {
        struct past_use use = {operation, writes(touch->footprint), *touch->footprint};
        look_for_race(touch, &race);
        if (use.writes)
            stream_reuse_look_for_race(touch->buffer, &race);
        history_add(&touch->buffer->history, &use);
    }
    if (race.buffer && race.earlier.point.serial > excused_until)
        race_report(&race);
    else if (race.buffer)
        journal_note("Some streams touched the same bytes with no order that gpuguard can see. A "
                     "flag in memory, a host function or another process may order them, so that "
                     "is no finding.");
}

static bool hides_order(const struct replay *replay)
{
    bool hides = replay->may_block || replay->has_events;
    for (uint32_t i = 0; !hides && i < replay->node_count; i++)
        hides = replay->nodes[i].launch.kernel && visible_arguments(&replay->nodes[i].launch);
    return hides;
}

/* Both before and after the driver's call, since another thread can act on the launch meanwhile. */
static void excuse_launch(struct work *work)
{
    if (work->replay ? work->blocked || hides_order(work->replay)
                     : visible_arguments(log_launch(work->operation->id) ?: work->operation))
        excuse_all(work);
}

static struct allocation *buffer_at(uint64_t begin)
{
    struct allocation *buffer = heap_find(begin);
    return buffer && allocation_live(buffer) && buffer->facts.address == begin ? buffer : NULL;
}

/* Joins those of a graph's nodes, and leaves out empty ones. They last until the next call. Returns
 * how many there are. */
static size_t gather(const struct turn_results *results, struct touch touches[FOOTPRINT_BUFFERS])
{
    static LARGE_TABLE struct access_footprint joined[FOOTPRINT_BUFFERS];
    size_t used = 0;
    for (size_t i = 0; i < least(results->count, TURN_FOOTPRINTS); i++) {
        const struct access_footprint *part = &results->footprints[i];
        struct allocation *buffer =
            part->begin & (FOOTPRINT_EARLY | FOOTPRINT_POOLED) ? NULL : buffer_at(part->begin);
        size_t at = 0;
        while (at < used && touches[at].buffer != buffer)
            at++;
        if (!buffer || at == FOOTPRINT_BUFFERS || !history_overlap(part, part))
            continue;
        if (at < used) {
            history_join(&joined[at], part);
        } else {
            joined[used] = *part;
            touches[used++] = (struct touch){buffer, &joined[at]};
        }
    }
    return used;
}

/* What the kernel did while its hold ran, it could have done while the one ahead did. */
static void compare_early(const struct work *work)
{
    const struct operation *ahead = log_launch(work->ahead),
                           *launch = log_launch(work->operation->id);
    for (size_t i = 0; ahead && launch && i < least(work->results->count, TURN_FOOTPRINTS); i++) {
        const struct access_footprint *early = &work->results->footprints[i];
        const struct allocation *buffer =
            early->begin & FOOTPRINT_EARLY ? buffer_at(early->begin ^ FOOTPRINT_EARLY) : NULL;
        for (uint32_t k = 0; buffer && buffer->history && k < buffer->history->count; k++) {
            const struct past_use *use = &buffer->history->uses[k];
            struct clash clash = use->operation.launch == ahead->id
                                     ? race_clash_with_early(ahead->kernel, &use->footprint, early)
                                     : (struct clash){0};
            if (!clash.bytes)
                continue;
            struct race race = race_of(use->operation, history_describe(launch), clash, buffer);
            race.flags = INCIDENT_EARLY;
            race_report(&race);
            return;
        }
    }
}

static void note_left_out(void)
{
    journal_note("--checks=streams left out launches that could not be waited for, that ran beside "
                 "one, or that came before their buffers were first shared.");
}

/* Brings the oldest launch that was put off, and that has the buffer, into the histories. */
static bool absorb(const struct context *context, const struct allocation *buffer)
{
    struct past_operation operation;
    struct turn_results *results;
    if (!recording_take(context, buffer, &operation, &results))
        return false;
    struct touch touches[FOOTPRINT_BUFFERS];
    for (size_t i = results ? gather(results, touches) : 0; i-- > 0;) {
        struct allocation *each = touches[i].buffer;
        if (each->facts.born < operation.launch)
            history_add(&each->history, &(struct past_use){operation, writes(touches[i].footprint),
                                                           *touches[i].footprint});
    }
    for (uint32_t i = 0; results && i < results->count; i++) {
        struct allocation *each = buffer_at(results->footprints[i].begin);
        if (each && each->left_out.serial == operation.point.serial)
            each->left_out = (struct order_point){0};
    }
    free(results);
    return true;
}

/* Completes the buffer's history as far as it matters to the stream, or with NULL to any. */
static void catch_up(struct allocation *buffer, const struct stream *stream)
{
    if (!buffer || !buffer->left_out.stream || (stream && order_precedes(buffer->left_out, stream)))
        return;
    for (const struct context *context = contexts; context; context = context->next) {
        while (context_alive(context) && absorb(context, buffer))
            continue;
    }
    if (!order_precedes_all(buffer->left_out))
        note_left_out();
}

static void make_room(struct work *work)
{
    while (!recording_has_room(work->context))
        absorb(work->context, NULL);
}

static bool may_race(const struct allocation *buffer, const struct stream *stream)
{
    return buffer && (!order_precedes(buffer->left_out, stream) ||
                      next_unordered(buffer, NULL, stream) || stream_reuse_may_race(buffer));
}

/* A launch that comes after all that its buffers have met has to be neither waited for nor
 * compared. Returns whether this is one. */
static bool put_off(struct work *work)
{
    const struct watch *watch = &work->watch;
    bool can = !work->replay && !work->ticket;
    for (uint32_t i = 0; can && i < watch->count; i++)
        can = !may_race(buffer_at(watch->ranges[i].begin), work->stream);
    for (uint32_t i = 0; can && i < watch->count; i++) {
        struct allocation *buffer = buffer_at(watch->ranges[i].begin);
        if (buffer)
            buffer->left_out = history_describe(work->operation).point;
    }
    if (can)
        recording_put_off(work);
    return can;
}

static void compare_results(const struct work *work)
{
    if (work->results->count > TURN_FOOTPRINTS)
        journal_note(
            "--checks=streams left out part of a graph: its nodes touched over %d buffers in all.",
            TURN_FOOTPRINTS);
    if (work->ticket)
        compare_early(work);
    if (work->replay &&
        (settings.thorough ? work->replay->takes_turns && work->operation->round
                           : !work->replay->may_block && replay_has_overlaps(work->replay)))
        branches_compare(work);
    struct touch touches[FOOTPRINT_BUFFERS];
    size_t used = gather(work->results, touches);
    const struct operation *launch = log_launch(work->operation->id);
    if (launch && launch->fence.stream) {
        look_for_flags(touches, used, launch);
        compare(history_describe(launch), touches, used);
    }
}

static void compare_copy(struct work *work, const struct operation *launch)
{
    if (!(work->replay ? work->nodes->footprints : work->watch.footprints)) {
        for (uint32_t i = 0; work->checked.copy && i < launch->buffer_count; i++)
            launch->buffers[i]->left_out = history_describe(launch).point;
        return;
    }
    if (put_off(work))
        return;
    struct turn_results *results = recording_fetch(work);
    for (uint32_t i = 0; results && i < results->count; i++) {
        struct allocation *buffer = buffer_at(results->footprints[i].begin);
        if (buffer)
            recording_meet(buffer, work->stream);
        catch_up(buffer, work->ticket ? NULL : work->stream);
    }
    work->results = results;
    if (results)
        compare_results(work);
    else
        note_left_out();
    work->results = NULL;
    free(results);
}

static void compare_launch(struct work *work)
{
    excuse_launch(work);
    if (!work->made || (work->kernel && !work->kernel->selected))
        return;
    if (!settings.thorough)
        compare_copy(work, log_launch(work->operation->id) ?: work->operation);
    else if (work->results)
        compare_results(work);
    else if (table_turn_kernels(work->context, &(struct turn_launch){0}))
        note_left_out();
}

/* The driver may give the memory to anything at once, so the free counts as writing all of it. */
static void compare_free(struct work *work)
{
    struct allocation *buffer = work->buffer;
    struct stream *stream = work->stream;
    if (stream)
        catch_up(buffer, stream);
    if (stream && !state.pools_split) {
        /* The free is not in the log yet, and has the legacy stream's order like any work. */
        order_add(stream, log_newest_serial());
        struct access_footprint all = {0};
        history_mark_range(all.bytes[FOOTPRINT_WRITTEN], span_of(buffer), 0, span_of(buffer));
        compare((struct past_operation){{stream, log_newest_serial()},
                                        0,
                                        stream->stream_id,
                                        work->api,
                                        .stack = work->stack},
                &(struct touch){buffer, &all}, 1);
    }
    stream_reuse_freed(buffer, state.pools_split ? stream : NULL, 0);
}

/* The pool itself waits for the streams that it has been told of. */
static void note_release(struct work *work)
{
    if (work->buffer->tensor.stream)
        catch_up(work->buffer, work->buffer->tensor.stream);
    struct tensor_facts tensor = work->buffer->tensor;
    for (const struct tensor_use *use = tensor.uses; use; use = use->next)
        history_forget_stream(work->buffer->history, use->fence.stream);
    stream_reuse_freed(work->buffer, tensor.stream, tensor.placeholder);
}

static void compare_transfer(struct work *work)
{
    const struct span sides[] = {
        [FOOTPRINT_READ] = work->sides[0], [FOOTPRINT_WRITTEN] = work->sides[1]};
    struct access_footprint footprints[LENGTH(sides)] = {0};
    struct touch touches[LENGTH(sides)];
    size_t used = 0;
    for (size_t side = 0; side < LENGTH(sides); side++) {
        struct span span = sides[side];
        struct allocation *buffer =
            span.length && !span.has_gaps ? heap_holder(span.address, span.length) : NULL;
        if (!buffer)
            continue;
        recording_meet(buffer, work->stream);
        catch_up(buffer, work->stream);
        if (!used || touches[0].buffer != buffer) {
            touches[used] = (struct touch){buffer, &footprints[used]};
            used++;
        }
        history_mark_range(footprints[used - 1].bytes[side], span_of(buffer),
                           span.address - buffer->facts.address, span.length);
    }
    compare(history_describe(work->operation), touches, used);
}

static void note_reuse(struct work *work)
{
    if (work->stream)
        stream_reuse_allocated(work->buffer, work->stream);
}

static bool is_on(void)
{
    return settings.checks & CHECK_STREAMS;
}

const struct check streams_check = {
    .is_on = is_on,
    .runs_alone = true,
    .steps = {{ON(LAUNCH), DESCRIBED, make_room},
              {ON(LAUNCH), ARMING, recording_begin},
              {ON(LAUNCH) | ON(GRAPH), LOGGED, excuse_launch},
              {ON(LAUNCH), QUEUED, recording_end},
              {ON(LAUNCH) | ON(GRAPH), DONE, compare_launch},
              {ON(TRANSFER), LOGGED, compare_transfer},
              {ON(ALLOCATION), DONE, note_reuse},
              {ON(RELEASE), BEFORE, note_release},
              {ON(FREE), BEFORE, compare_free},
              {ON(HIDDEN_ORDER), BEFORE, excuse_all}},
};
