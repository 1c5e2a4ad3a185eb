/* Reports a NaN or an unwritten value that has reached the host. */
#include "checks/values/arrival.h"

#include "base/platform.h"
#include "evidence/accesses.h"
#include "evidence/publish.h"
#include "record/journal.h"

static void add_step(struct incident *incident, enum step_role role, struct trail_step step,
                     uint32_t skipped)
{
    if (step.api)
        incident_add_step(incident, (struct record_step){role, step.stack, skipped}, step.api,
                          step.kernel ? step.kernel->name : NULL);
}

/* One that has left the log has lost its shape and its arguments. */
static void add_launch(struct incident *incident, struct trail_step step)
{
    const struct operation *launch = log_launch(step.launch);
    const struct replay *replay = launch && step.node ? replay_find(launch->replay) : NULL;
    if (replay)
        incident_add_node(incident, launch, replay, &replay->nodes[step.node - 1]);
    else if (launch && !step.node)
        incident_add_launch(incident, launch);
    else
        incident_add_launch(incident, &(struct operation){.id = step.launch,
                                                          .api = step.api,
                                                          .fence.stream = step.stream,
                                                          .stack = step.stack,
                                                          .kernel = step.kernel});
}

static const struct allocation *still_known(const struct trail_origin *origin)
{
    return origin->record->facts.id == origin->buffer.id ? origin->record : NULL;
}

/* A load of the same bytes may have been reported where it was made. */
static bool is_told(const struct trail_origin *origin, const struct allocation *buffer)
{
    accesses_collect();
    const struct allocation *first = still_known(origin);
    return buffer->values.spoilt_by || (first && first->values.spoilt_by);
}

static void add_steps(struct incident *incident, const struct trail *trail,
                      const struct trail_origin *subject)
{
    const struct trail_origin *cause = trail->cause.record ? &trail->cause : NULL;
    if (subject->class == SCAN_UNWRITTEN)
        add_step(incident, STEP_REST, subject->step, 0);
    else if (cause && cause->class == SCAN_INFINITY)
        add_step(incident, STEP_INFINITY, cause->step, 0);
    else if (cause)
        add_step(incident, STEP_UNWRITTEN,
                 (struct trail_step){.api = "", .stack = cause->buffer.stack}, 0);
    if (trail->origin.class == SCAN_NAN && !trail->origin.step.kernel)
        add_step(incident, STEP_BROUGHT, trail->origin.step, 0);
    uint32_t kept = least(trail->carrier_count, TRAIL_CARRIERS);
    for (uint32_t i = 0; i < kept; i++)
        add_step(incident, STEP_CARRIED, trail->carriers[i],
                 i + 1 == kept ? trail->carrier_count - kept : 0);
}

void arrival_report(const struct trail *trail, struct trail_step call,
                    const struct allocation *buffer)
{
    const struct trail_origin *subject =
        trail->cause.record && trail->cause.class == SCAN_UNWRITTEN && settings.checks & CHECK_INIT
            ? &trail->cause
            : &trail->origin;
    bool is_unwritten = subject->class == SCAN_UNWRITTEN;
    if (is_unwritten ? is_told(subject, buffer) : !(settings.checks & CHECK_NAN))
        return;
    struct trail_step maker =
        trail->origin.class == SCAN_NAN ? trail->origin.step : (struct trail_step){0};
    bool is_direct = trail->origin.class == SCAN_UNWRITTEN && !trail->carrier_count;
    uint64_t start = subject->buffer.address;
    struct record_incident facts = {
        .type = is_direct && !subject->layout.item_size ? INCIDENT_COPY : INCIDENT_TRAIL,
        .flags = INCIDENT_HAS_ADDRESS | (is_unwritten ? INCIDENT_UNWRITTEN : INCIDENT_NAN),
        .access = is_unwritten ? ACCESS_READ : ACCESS_WRITE,
        .address = start + subject->first,
        .length = subject->bytes,
        .span_start = start + subject->first,
        .span_end = start + subject->end,
        .allocation = subject->buffer.id,
        .stack = call.stack,
        .device = subject->buffer.device};
    struct incident incident;
    incident_begin(&incident, facts, call.api, NULL);
    incident.unexplained = !still_known(subject) || !allocation_live(subject->record);
    incident_add_allocation(&incident,
                            still_known(subject) ?: &(struct allocation){.facts = subject->buffer});
    if (subject->layout.item_size)
        frame_add(&incident.frame, RECORD_TENSOR, &subject->layout, sizeof subject->layout);
    if (maker.kernel)
        add_launch(&incident, maker);
    add_steps(&incident, trail, subject);
    if (maker.kernel)
        add_step(&incident, STEP_ARRIVED, call, 0);
    incident.key = hash_mix(hash_mix(incident.key, subject->buffer.stack),
                            (uint64_t)maker.stack << 32 | facts.flags);
    incident_publish(&incident);
}
