/* Reports two operations that the program has not ordered. */
#include "checks/streams/race.h"

#include "base/platform.h"
#include "evidence/publish.h"
#include "evidence/replay.h"

#include <string.h>

static enum incident_access access_of(bool writes)
{
    return writes ? ACCESS_WRITE : ACCESS_READ;
}

/* NULL for a copy, a memset, a graph, or a launch that has left the log. */
static const struct operation *launch_of(const struct past_operation *operation)
{
    const struct operation *launch =
        operation->node ? &operation->node->launch : log_launch(operation->launch);
    return launch && launch->kernel ? launch : NULL;
}

struct race race_of(struct past_operation earlier, struct past_operation later, struct clash clash,
                    const struct allocation *buffer)
{
    uint64_t line =
        footprint_line(clash.first_bit / FOOTPRINT_LINE, footprint_shift(span_of(buffer)));
    return (struct race){.earlier = earlier,
                         .later = later,
                         .earlier_writes = clash.earlier_writes,
                         .later_writes = clash.later_writes,
                         .buffer = buffer,
                         .offset = line * FOOTPRINT_LINE + clash.first_bit % FOOTPRINT_LINE};
}

struct clash race_clash_with_early(const struct kernel *ahead,
                                   const struct access_footprint *earlier,
                                   const struct access_footprint *early)
{
    struct access_footprint pending = *earlier;
    if (!ahead->triggers)
        memset(pending.bytes[FOOTPRINT_READ], 0, sizeof pending.bytes[FOOTPRINT_READ]);
    return history_clash(&pending, early);
}

void race_report(const struct race *race)
{
    const struct operation *earlier = launch_of(&race->earlier), *later = launch_of(&race->later);
    const struct record_allocation *buffer = &race->buffer->facts;
    struct incident incident;
    incident_begin(&incident,
                   (struct record_incident){
                       .type = INCIDENT_RACE,
                       .flags = INCIDENT_HAS_ADDRESS | race->flags,
                       .access = access_of(race->later_writes),
                       .address = buffer->address + race->offset,
                       .allocation = buffer->id,
                       .stack = race->later.stack,
                       .device = race->later.point.stream->context->device->ordinal,
                   },
                   race->later.api, NULL);
    incident_add_allocation(&incident, race->buffer);
    const struct operation *whole = race->later.node ? log_launch(race->later.launch) : NULL;
    if (whole)
        incident_add_node(&incident, whole, replay_find(whole->replay), race->later.node);
    else if (later)
        incident_add_launch(&incident, later);
    incident_add_other(&incident,
                       (struct record_other){.stream = race->earlier.stream_id,
                                             .later_stream = race->later.stream_id,
                                             .stack = race->earlier.stack,
                                             .access = access_of(race->earlier_writes)},
                       race->earlier.api, earlier ? earlier->kernel->name : NULL);
    incident.key = hash_mix(incident.key, (uint64_t)race->earlier.stack << 32 | race->later.stack);
    incident_publish(&incident);
}
