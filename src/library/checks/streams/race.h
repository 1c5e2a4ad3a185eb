/* Reports two operations that the program has not ordered. */
#pragma once

#include "checks/streams/history.h"
#include "heap/allocation.h"
#include "record/journal.h"

/* The bytes that a buffer's footprint stands for. */
static inline uint64_t span_of(const struct allocation *buffer)
{
    return buffer->facts.size + (buffer->facts.is_pooled ? 0 : settings.slack);
}

struct race {
    struct past_operation earlier, later;
    bool earlier_writes, later_writes;
    uint32_t flags; /* of its incident */
    const struct allocation *buffer;
    uint64_t offset;
};

/* The race of a clash between the footprints of two operations. */
struct race race_of(struct past_operation earlier, struct past_operation later, struct clash clash,
                    const struct allocation *buffer);

/* Without a trigger, the kernel ahead has made all its accesses before the next starts. Only its
 * writes may not have landed. */
struct clash race_clash_with_early(const struct kernel *ahead,
                                   const struct access_footprint *earlier,
                                   const struct access_footprint *early);

void race_report(const struct race *race);
