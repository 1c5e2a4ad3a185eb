/* Knows which streams have unfinished work, so that a free can wait for all of them. */
#include "heap/busy.h"

static uint64_t frees;

struct fence busy_add_work(struct lane *lane)
{
    struct fence fence = fence_next(lane);
    struct lane_progress *progress = &lane->progress;
    if (!progress->last_work) {
        struct device *device = lane->context->device;
        *progress = (struct lane_progress){.frees_passed = frees, .next_busy = device->busy};
        device->busy = lane;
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
    for (struct lane **link = &device->busy, *lane; (lane = *link);) {
        if (fence_passed((struct fence){lane, lane->progress.last_work})) {
            lane->progress.last_work = 0;
            *link = lane->progress.next_busy;
        } else {
            link = &lane->progress.next_busy;
        }
    }
}

/* A stream that is never idle is followed one sample at a time. */
static bool has_passed(struct lane *lane, uint64_t serial)
{
    struct lane_progress *progress = &lane->progress;
    if (progress->frees_passed < serial &&
        fence_passed((struct fence){lane, progress->next_marker})) {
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
    if (!fence_passed(freed))
        return false;
    if (!serial)
        return true;
    struct device *device = freed.lane->context->device;
    drop_idle(device);
    bool passed = true;
    for (struct lane *lane = device->busy; lane; lane = lane->progress.next_busy)
        passed &= lane == freed.lane || has_passed(lane, serial);
    return passed;
}

bool busy_any(struct device *device)
{
    drop_idle(device);
    return device->busy != NULL;
}

struct fence busy_other(const struct lane *lane)
{
    drop_idle(lane->context->device);
    struct lane *other = lane->context->device->busy;
    if (other == lane)
        other = other->progress.next_busy;
    return other ? (struct fence){other, other->progress.last_work} : (struct fence){0};
}

bool busy_holds_up_frees(struct lane *lane)
{
    bool holds_up = lane->progress.holds_up_frees;
    lane->progress.holds_up_frees = false;
    return holds_up;
}
