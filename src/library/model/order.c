/* Vector clocks: what the program itself has ordered, by its streams, events and waits. */
#include "model/order.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "model/stream.h"

#include <stdlib.h>
#include <string.h>

static struct order_clock host;
static uint64_t newest_serial, advanced_after;

static uint64_t serial_in(const struct order_clock *clock, uint32_t number)
{
    return number < clock->count ? clock->serials[number] : 0;
}

static void advance(struct order_clock *clock, uint32_t number, uint64_t serial)
{
    if (serial <= serial_in(clock, number))
        return;
    if (number >= clock->count) {
        uint64_t *longer = calloc_or_die(number + 1, sizeof *longer);
        if (clock->count)
            memcpy(longer, clock->serials, clock->count * sizeof *longer);
        free(clock->serials);
        *clock = (struct order_clock){longer, number + 1, clock->newest};
    }
    clock->serials[number] = serial;
    clock->newest = most(clock->newest, serial);
    advanced_after = newest_serial;
}

/* What the host has waited for comes before everything, so no other clock needs it. */
static void merge_others(struct order_clock *clock, const struct order_clock *other)
{
    for (uint32_t number = other->count; number-- > 0;) {
        if (other->serials[number] > serial_in(&host, number))
            advance(clock, number, other->serials[number]);
    }
}

/* A clock that has the point has all that came before it. */
static void merge(struct order_clock *clock, const struct order_stamp *stamp)
{
    struct order_point point = stamp->point;
    if (!point.stream || point.serial <= serial_in(clock, point.stream->number))
        return;
    merge_others(clock, &stamp->before);
    advance(clock, point.stream->number, point.serial);
}

void order_stream_waits(struct stream *stream, const struct order_stamp *stamp)
{
    if (stamp->point.stream != stream)
        merge(&stream->order.before, stamp);
}

void order_host_waits(const struct order_stamp *stamp)
{
    merge(&host, stamp);
}

/* The legacy stream and the blocking streams of its context wait for each other. */
static void join_blocking_streams(struct stream *legacy)
{
    struct context *context = legacy->context;
    for (uint32_t i = 0; context->order.blocking_work && i < context->stream_count; i++) {
        if (context->streams[i]->blocking)
            order_stream_waits(legacy, &context->streams[i]->order);
    }
    context->order.blocking_work = false;
}

void order_add(struct stream *stream, uint64_t serial)
{
    struct context *context = stream->context;
    if (stream->is_legacy) {
        context->order.legacy = stream;
        join_blocking_streams(stream);
    } else if (stream->blocking) {
        context->order.blocking_work = true;
        if (context->order.legacy)
            order_stream_waits(stream, &context->order.legacy->order);
    }
    order_stream_waits(stream, &context->order.barrier);
    stream->order.point = (struct order_point){stream, serial};
    newest_serial = serial;
}

const struct order_stamp *order_latest(const struct stream *stream)
{
    return &stream->order;
}

bool order_precedes(struct order_point point, const struct stream *stream)
{
    return !point.stream || point.stream == stream ||
           point.serial <= serial_in(&host, point.stream->number) ||
           point.serial <= serial_in(&stream->order.before, point.stream->number);
}

bool order_precedes_all(struct order_point point)
{
    return !point.stream || point.serial <= serial_in(&host, point.stream->number);
}

uint64_t order_seen_by_host(const struct stream *stream)
{
    return serial_in(&host, stream->number);
}

uint64_t order_newest_awaited(const struct stream *stream)
{
    return most(stream->order.before.newest, host.newest);
}

bool order_changed_since(uint64_t serial)
{
    return advanced_after >= serial;
}

void order_copy(struct order_stamp *copy, const struct order_stamp *stamp)
{
    copy->point = stamp->point;
    if (copy->before.count)
        memset(copy->before.serials, 0, copy->before.count * sizeof *copy->before.serials);
    merge_others(&copy->before, &stamp->before);
}

void order_release(struct order_stamp *stamp)
{
    free(stamp->before.serials);
    *stamp = (struct order_stamp){0};
}

void order_stream_waits_for_context(struct stream *stream, const struct context *context)
{
    order_stream_waits(stream, &context->order.barrier);
    for (uint32_t i = 0; i < context->stream_count; i++)
        order_stream_waits(stream, &context->streams[i]->order);
}

void order_context_waits(struct context *context, const struct stream *stream)
{
    order_copy(&context->order.barrier, &stream->order);
}

static void host_waits_for_streams(const struct context *context, bool only_blocking)
{
    for (uint32_t i = 0; i < context->stream_count; i++) {
        if (context->streams[i]->blocking || !only_blocking)
            order_host_waits(&context->streams[i]->order);
    }
}

void order_host_waits_for_stream(struct stream *stream)
{
    order_host_waits(&stream->order);
    if (stream->is_legacy && stream->context->order.blocking_work)
        host_waits_for_streams(stream->context, true);
}

void order_host_waits_for_context(const struct context *context)
{
    for (const struct context *each = contexts; each; each = each->next) {
        if (context_covers(context, each))
            host_waits_for_streams(each, false);
    }
}
