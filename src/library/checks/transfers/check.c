/* Reports and refuses a copy or a memset that is null, leaves its buffer, or is in a freed one. One
 * in a part that is marked as freed is only reported. */
#include "checks/check.h"

#include "base/platform.h"
#include "evidence/misuse.h"
#include "heap/annotated.h"
#include "heap/marks.h"

#define NULL_PAGE (4 * KIB)

/* The program's own mappings lie side by side, and one copy may cross several. */
static bool fits(const struct allocation *allocation, struct span span)
{
    const struct record_allocation *buffer = &allocation->facts;
    return buffer->kind == ALLOCATION_MAPPING ||
           (allocation_live(allocation) && allocation_contains(allocation, span.address) &&
            span.length <= buffer->address + buffer->size - span.address);
}

static void check_sides(struct work *work, const struct span sides[2])
{
    for (const struct span *span = sides; span < sides + 2 && !work->refusal; span++) {
        if (!span->length || annotated_allows_copy(span->address, span->length))
            continue;
        const struct allocation *allocation = misuse_bounds_of(*span);
        if (allocation ? !fits(allocation, *span) : span->address < NULL_PAGE) {
            misuse_report_span(work->api, *span);
            work->refusal = CUDA_ERROR_INVALID_VALUE;
        } else if (marks_all() && (work->replay || stream_takes_work(work->stream))) {
            misuse_check_marks(work->api, *span);
        }
    }
}

static void check(struct work *work)
{
    const struct replay *replay = work->replay;
    if (!replay)
        check_sides(work, work->sides);
    for (uint32_t i = 0; replay && work->changed && !replay->lost && i < replay->node_count; i++)
        check_sides(work, replay->nodes[i].spans);
}

const struct check transfers_check = {.steps = {{ON(TRANSFER) | ON(GRAPH), BEFORE, check}}};
