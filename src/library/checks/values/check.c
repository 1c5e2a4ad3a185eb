/* --checks=nan, and the effects of --checks=init: has the numbers that each launch or copy writes
 * scanned, and those that go to the host. */
#include "checks/check.h"

#include "base/platform.h"
#include "checks/checked/roles.h"
#include "checks/values/scans.h"
#include "checks/values/trail.h"
#include "checks/values/types.h"
#include "stacks/stacks.h"

#include <string.h>

/* A kernel with a new buffer has that for its output, and perhaps some statistics of this size. */
#define SMALL_BYTES (256 * KIB)

/* Of the launch that this thread is making. */
static THREAD_LOCAL struct roles roles;

/* What its last launch or node was given and left alone. A grouped or batched product first has a
 * kernel write such addresses into a table. */
static THREAD_LOCAL struct allocation *listed[8];

static struct span whole(const struct allocation *buffer)
{
    return (struct span){buffer->facts.address, .length = buffer->facts.size};
}

static bool can_scan(const struct allocation *buffer, const struct scans *scans)
{
    return heap_is_readable(buffer, scans->context->device, scans->escort);
}

static bool holds(const struct allocation *buffer, struct span span)
{
    return allocation_contains(buffer, span.address) &&
           allocation_contains(buffer, span.address + span.length - 1);
}

static bool has_numbers(struct allocation *buffer, const struct scans *scans)
{
    return types_of(buffer) != SCAN_OPAQUE && can_scan(buffer, scans);
}

static void scan_whole(struct scans *scans, struct allocation *buffer, bool says_if_new)
{
    uint8_t flags = says_if_new && !buffer->values.is_used ? SCAN_NEW : 0;
    buffer->values.is_scanned = buffer->values.is_used = true;
    scans_add(scans, buffer, whole(buffer), types_of(buffer), flags);
}

/* For what has been written unseen, or not at all. */
static void catch_up(struct scans *scans, struct allocation *buffer)
{
    if (!buffer->values.is_scanned && has_numbers(buffer, scans))
        scan_whole(scans, buffer, true);
}

static struct scans scans_in(const struct stream *stream, struct scan_occasion occasion)
{
    return (struct scans){stream->context, stream, .launch.occasion = occasion};
}

static void follow(struct work *work)
{
    trail_follow();
    if (work->stream)
        scans_prepare(work->stream->context);
}

static void study(struct work *work)
{
    const struct replay *replay = work->replay;
    for (uint32_t i = 0; replay && !replay->launches && i < replay->node_count; i++) {
        const struct operation *node = &replay->nodes[i].launch;
        if (node->kernel)
            types_learn(node, roles_copy(node, work->context, true));
    }
    if (!replay) {
        const struct copy *copy = roles_copy(work->operation, work->context, true);
        types_learn(work->operation, copy);
        roles = roles_of(work->operation, copy);
    }
}

static void before_launch(struct work *work)
{
    const struct operation *launch = work->operation;
    struct scans scans = scans_in(work->stream, (struct scan_occasion){0});
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (launch->buffers[i]->values.is_used || (roles.is_known && roles.reads & roles_bit(i)))
            catch_up(&scans, launch->buffers[i]);
    }
    scans_finish(&scans);
}

static void scan_outputs(struct scans *scans, const struct operation *launch, struct roles known)
{
    bool has_new = false;
    for (uint32_t i = 0; known.is_closed && !scans->escort && i < launch->buffer_count; i++)
        has_new |= !launch->buffers[i]->values.is_used && has_numbers(launch->buffers[i], scans);
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        struct allocation *buffer = launch->buffers[i];
        if (!(known.writes & roles_bit(i)) ||
            (has_new && buffer->values.is_used && buffer->facts.size > SMALL_BYTES))
            continue;
        if (has_numbers(buffer, scans))
            scan_whole(scans, buffer, known.is_closed && !scans->escort);
        buffer->values.is_used = true;
    }
    for (size_t i = 0; i < LENGTH(listed); i++) {
        if (listed[i] && known.writes_elsewhere && !operation_mentions(launch, listed[i]) &&
            has_numbers(listed[i], scans))
            scan_whole(scans, listed[i], false);
        bool is_used = (known.reads | known.writes) & roles_bit(i);
        listed[i] = i < launch->buffer_count && !is_used ? launch->buffers[i] : NULL;
    }
    scans_finish(scans);
}

static void after_launch(struct work *work)
{
    struct scans scans =
        scans_in(work->stream, (struct scan_occasion){(uintptr_t)work->api, work->operation->id,
                                                      roles.reads, .stack = work->stack});
    const struct operation *launch = log_launch(work->operation->id);
    if (launch)
        scan_outputs(&scans, launch, roles);
}

/* Another process or device may write a buffer unseen, so a copy to the host is always scanned. */
static void scan_arrival(struct scans *scans, struct allocation *buffer, struct span span,
                         enum scan_type type)
{
    if (type == SCAN_OPAQUE && !buffer->values.is_typed && settings.checks & CHECK_NAN &&
        can_scan(buffer, scans))
        journal_note("--checks=nan did not know what numbers some copies to the host held, if any. "
                     "gpuguard.check looks at an array by its dtype.");
    if (can_scan(buffer, scans) && holds(buffer, span) && !span.has_gaps &&
        (type != SCAN_OPAQUE || settings.checks & CHECK_INIT))
        scans_add(scans, buffer, span, type, SCAN_TO_HOST);
}

static void scan_target(struct scans *scans, struct allocation *buffer, struct span span)
{
    bool is_whole = span.length == buffer->facts.size && !span.has_gaps;
    if (has_numbers(buffer, scans) && holds(buffer, span))
        scans_add(scans, buffer, span, types_of(buffer), is_whole ? 0 : SCAN_PART);
    buffer->values.is_scanned = is_whole && types_of(buffer) != SCAN_OPAQUE;
    buffer->values.is_used = true;
}

static struct allocation *buffer_at(struct span span)
{
    return span.length ? heap_find_innermost(span.address) : NULL;
}

static bool is_ready(struct stream *stream)
{
    return stream_takes_work(stream) && stream_ready(stream);
}

static void before_transfer(struct work *work)
{
    struct allocation *source = buffer_at(work->sides[0]);
    bool to_host =
        work->kind == WORK_SHOWING || span_is_on_host(work->sides[1], buffer_at(work->sides[1]));
    follow(work);
    if (!source || !is_ready(work->stream))
        return;
    struct scans scans = scans_in(work->stream, (struct scan_occasion){0});
    if (to_host) {
        scans.launch.occasion =
            (struct scan_occasion){(uintptr_t)work->api, .stack = stacks_capture(STACK_CALL)};
        scan_arrival(&scans, source, work->sides[0],
                     work->dtype ? types_named(work->dtype) : types_of(source));
    } else {
        catch_up(&scans, source);
    }
    scans_finish(&scans);
}

static void after_transfer(struct work *work)
{
    struct allocation *source = buffer_at(work->sides[0]), *target = buffer_at(work->sides[1]);
    struct scans scans = scans_in(
        work->stream, (struct scan_occasion){(uintptr_t)work->api, .reads = (uintptr_t)source,
                                             .stack = work->operation->stack});
    if (target && source && !target->values.spoilt_by)
        target->values.spoilt_by = source->values.spoilt_by;
    if (target && is_ready(work->stream))
        scan_target(&scans, target, work->sides[1]);
    if (scans.launch.count) {
        scans_finish(&scans);
        stream_mark(work->stream);
    }
}

static void renew(struct work *work)
{
    buffer_at(work->sides[1])->values.is_scanned = false;
}

static void before_graph(struct work *work)
{
    struct scans scans = scans_in(work->stream, (struct scan_occasion){0});
    for (uint32_t i = 0; i < work->replay->node_count; i++) {
        const struct operation *node = &work->replay->nodes[i].launch;
        for (uint32_t k = 0; k < node->buffer_count; k++) {
            if (!node->buffers[k]->pooled.captured && !node->buffers[k]->graph_owners)
                catch_up(&scans, node->buffers[k]);
        }
    }
    scans_finish(&scans);
}

static void after_graph(struct work *work)
{
    if (!work->operation->round && work->replay->kernel_count)
        journal_note("Some replays had no checks between their nodes, so NaNs and unwritten values "
                     "were not followed through them.");
}

/* A pool's addresses go to one tensor after another. This is the one that the node knew. */
static struct allocation *buffer_in_graph(const struct replay *replay,
                                          const struct replay_node *node, struct span span)
{
    struct allocation *found = buffer_at(span);
    if (found && found->facts.id > node->newest_id)
        found = NULL;
    for (uint32_t i = 0; span.length && i < replay->node_count; i++) {
        const struct operation *work = &replay->nodes[i].launch;
        for (uint32_t k = 0; k < work->buffer_count; k++) {
            struct allocation *each = work->buffers[k];
            if (allocation_contains(each, span.address) && each->facts.id <= node->newest_id &&
                (!found || each->facts.id > found->facts.id))
                found = each;
        }
    }
    return found;
}

static void escort(struct work *work)
{
    const struct replay_node *node = work->node;
    struct scans scans = {work->context, .escort = work->escort};
    struct scan_occasion *occasion = &scans.launch.occasion;
    if (node == work->replay->nodes)
        memset(listed, 0, sizeof listed);
    if (node->launch.kernel) {
        struct roles known =
            roles_of(&node->launch, roles_copy(&node->launch, work->context, false));
        *occasion =
            (struct scan_occasion){(uintptr_t) "cuGraphLaunch", work->replay->serial, known.reads,
                                   node - work->replay->nodes + 1, node->launch.stack};
        scan_outputs(&scans, &node->launch, known);
        return;
    }
    bool is_copy = node->type == CU_GRAPH_NODE_TYPE_MEMCPY;
    struct span to = node->spans[is_copy];
    struct allocation *source = is_copy ? buffer_in_graph(work->replay, node, *node->spans) : NULL;
    struct allocation *target = buffer_in_graph(work->replay, node, to);
    *occasion = (struct scan_occasion){(uintptr_t)replay_node_api(node), .reads = (uintptr_t)source,
                                       .stack = node->launch.stack};
    if (source && span_is_on_host(to, target))
        scan_arrival(&scans, source, *node->spans, types_of(source));
    else if (target)
        scan_target(&scans, target, to);
    scans_finish(&scans);
}

static bool is_on(void)
{
    return settings.checks & CHECKS_SCANNED;
}

const struct check values_check = {
    .is_on = is_on,
    .steps = {{ON(LAUNCH) | ON(GRAPH), BEFORE, follow},
              {ON(LAUNCH) | ON(GRAPH), DESCRIBED, study},
              {ON(LAUNCH), ARMING, before_launch},
              {ON(LAUNCH), QUEUED, after_launch},
              {ON(TRANSFER) | ON(SHOWING), BEFORE, before_transfer},
              {ON(TRANSFER), LOGGED, after_transfer},
              {ON(RENEWAL), DONE, renew},
              {ON(GRAPH), ARMING, before_graph},
              {ON(GRAPH), QUEUED, after_graph},
              {ON(ESCORT), BEFORE, escort},
              {ON(WAIT) | ON(END), DONE, follow}},
};
