/* Knows which streams have unfinished work, so that a free can wait for all of them. */
#include "model/busy.h"

static uint64_t frees;

/* For each device, the streams that may have unfinished work. */
static struct stream *busy[DEVICE_LIMIT];

struct fence busy_add_work(struct stream *stream)
{
    struct fence fence = fence_next(stream);
    struct stream_progress *progress = &stream->progress;
    if (!progress->last_work) {
        struct device *device = stream->context->device;
        *progress =
            (struct stream_progress){.frees_passed = frees, .next_busy = busy[device->ordinal]};
        busy[device->ordinal] = stream;
    }
    progress->last_work = fence.marker;
    return fence;
}

uint64_t busy_count_free(void)
{
    return ++frees;
}

static void drop_idle(struct device *device)
{
    for (struct stream **link = &busy[device->ordinal], *stream; (stream = *link);) {
        if (fence_passed((struct fence){stream, stream->progress.last_work})) {
            stream->progress.last_work = 0;
            *link = stream->progress.next_busy;
        } else {
            link = &stream->progress.next_busy;
        }
    }
}

/* A stream that is never idle is followed one sample at a time. */
static bool has_passed(struct stream *stream, uint64_t serial)
{
    struct stream_progress *progress = &stream->progress;
    if (progress->frees_passed < serial &&
        fence_passed((struct fence){stream, progress->next_marker})) {
        if (progress->next_marker)
            progress->frees_passed = progress->next_frees;
        progress->next_marker = progress->last_work;
        progress->next_frees = frees;
    }
    progress->holds_up_frees |= progress->frees_passed < serial;
    return progress->frees_passed >= serial;
}

bool busy_free_passed(struct fence freed, uint64_t serial)
{
    return fence_passed(freed) && busy_others_passed(freed, serial);
}

struct fence busy_holding_up(const struct stream *freer, uint64_t serial)
{
    struct device *device = freer->context->device;
    struct fence next = {0};
    drop_idle(device);
    for (struct stream *each = busy[device->ordinal]; each; each = each->progress.next_busy) {
        if (each != freer && !has_passed(each, serial))
            next = (struct fence){each, each->progress.next_marker};
    }
    return next;
}

bool busy_others_passed(struct fence freed, uint64_t serial)
{
    return !serial || !busy_holding_up(freed.stream, serial).stream;
}

bool busy_any(struct device *device)
{
    drop_idle(device);
    return busy[device->ordinal] != NULL;
}

bool busy_holds_up_frees(struct stream *stream)
{
    bool holds_up = stream->progress.holds_up_frees;
    stream->progress.holds_up_frees = false;
    return holds_up;
}
