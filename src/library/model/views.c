/* The views that a call was given, and the bytes that each one covers. */
#include "model/views.h"

#include "base/fatal.h"
#include "base/platform.h"

#include <string.h>

static THREAD_LOCAL struct view *offered;
static THREAD_LOCAL uint32_t offered_count;
_Static_assert(sizeof *offered == 256, "as in views.py");

void views_offer(struct view *views, uint32_t count)
{
    offered = views;
    offered_count = count;
}

uint32_t views_offered(struct view **views)
{
    *views = offered;
    return offered_count;
}

struct axis {
    uint64_t stride, length; /* in bytes, and in elements */
};

/* Those that lead anywhere, shortest stride first. Returns how many. */
static unsigned sort_axes(const struct record_view *view, struct axis axes[RECORD_VIEW_RANK])
{
    unsigned count = 0;
    for (unsigned i = 0; i < view->rank; i++) {
        struct axis axis = {view->strides[i] * view->item_size, view->shape[i]};
        if (!axis.stride || axis.length < 2)
            continue;
        unsigned at = count++;
        for (; at && axes[at - 1].stride > axis.stride; at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    return count;
}

/* Builds up from the innermost axis. Levels that find no room are the inner ones. */
struct view_bounds views_bounds(const struct record_view *view)
{
    struct axis axes[RECORD_VIEW_RANK];
    struct view_bounds bounds = {.begin = view->address};
    struct view_level *levels = bounds.levels;
    uint64_t extent = view->item_size;
    for (unsigned i = 0, count = sort_axes(view, axes); i < count; i++) {
        uint64_t stride = axes[i].stride;
        bool goes_on = i && levels->stride && stride == axes[i - 1].stride * axes[i - 1].length;
        if (!goes_on && (stride < extent || (stride == extent && !levels->stride))) {
            memset(levels, 0, sizeof bounds.levels); /* its rows touch or overlap */
        } else if (!goes_on) {
            memmove(levels + 1, levels, sizeof bounds.levels - sizeof *levels);
            *levels = (struct view_level){(uint32_t)stride, (uint32_t)extent,
                                          (uint32_t)(UINT32_MAX / stride)};
        }
        extent += (axes[i].length - 1) * stride;
    }
    if (extent > UINT32_MAX)
        memset(levels, 0, sizeof bounds.levels);
    bounds.end = bounds.begin + extent;
    return bounds;
}

struct view *views_copy(const struct view *views, uint32_t count)
{
    return count ? memcpy(calloc_or_die(count, sizeof *views), views, count * sizeof *views) : NULL;
}
