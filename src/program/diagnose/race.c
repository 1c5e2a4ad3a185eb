/* Describes a race or a misused barrier: the other side, and what would put it right. */
#include "diagnose/diagnosis.h"
#include "diagnose/stacks.h"

static bool is_from_python(const struct incident *incident)
{
    bool python = false;
    for (size_t i = 0; i < incident->frame_count; i++)
        python |= incident->frames[i].function != NULL;
    return python;
}

void race_diagnose(struct diagnosis *diagnosis)
{
    const struct incident *incident = diagnosis->incident;
    diagnosis->kind = KIND_STREAM_RACE;
    if (incident->launch_count)
        launches_choose(diagnosis);
    diagnosis->owner = incident_allocation(incident, incident->raw.allocation);
    diagnosis->pointer = owner_argument(diagnosis, diagnosis->owner);
    bool python = is_from_python(incident);
    if (!(incident->raw.flags & INCIDENT_BY_REUSE))
        text_add(diagnosis->hints, "Make the later stream wait for the earlier operation, with %s.",
                 python ? "wait_stream or wait_event"
                        : "cudaEventRecord after that operation and cudaStreamWaitEvent");
    else if (python)
        text_add(diagnosis->hints,
                 "Call record_stream on the tensor with the other stream, or wait "
                 "for that stream with wait_stream before the tensor is freed.");
    else
        text_add(diagnosis->hints, "Make the freeing stream wait for the other with "
                                   "cudaStreamWaitEvent, before the free.");
}

void race_diagnose_in_kernel(struct diagnosis *diagnosis)
{
    const struct record_incident *raw = &diagnosis->incident->raw;
    if (raw->flags & INCIDENT_DATA_RACE) {
        diagnosis->kind = KIND_DATA_RACE;
        diagnosis->limit = raw->limit;
        diagnosis->owner = incident_allocation(diagnosis->incident, raw->allocation);
        diagnosis->pointer = owner_argument(diagnosis, diagnosis->owner);
        text_add(
            diagnosis->hints, "%s",
            raw->space == SPACE_SHARED
                ? "Put a barrier between the two accesses, or make them atomic."
                : "Give each thread its own element, write to a second buffer, or use atomics.");
        return;
    }
    diagnosis->kind = KIND_BARRIER_MISUSE;
    diagnosis->access = ACCESS_UNKNOWN;
    diagnosis->precision = PRECISION_NONE;
    text_add(
        diagnosis->hints, "%s",
        raw->flags & INCIDENT_WRONG_MASK
            ? "The mask has to name every thread that makes the call. Take it from "
              "__ballot_sync before the branch."
            : "Move the barrier out of the branch, so that the whole block reaches the same one.");
}

static json_t *other_thread_json(const struct diagnosis *diagnosis)
{
    json_t *object = json_object();
    json_object_set_new(object, "kernel", text_json_name(diagnosis->other_site.function));
    json_object_set_new(object, "api", json_null());
    json_object_set_new(object, "stack", json_array());
    json_object_set_new(object, "site", site_json(&diagnosis->other_site));
    json_object_set_new(object, "access",
                        diagnose_text(diagnosis->kind == KIND_DATA_RACE ? "write" : NULL));
    json_object_set_new(object, "stream", json_null());
    return object;
}

json_t *race_other_json(const struct diagnosis *diagnosis)
{
    const struct incident *incident = diagnosis->incident;
    if (diagnosis->other_site.stack)
        return other_thread_json(diagnosis);
    if (incident->raw.type != INCIDENT_RACE || !incident->other_api)
        return json_null();
    const char *kernel = *incident->other_kernel ? incident->other_kernel : NULL;
    json_t *object = json_object();
    json_object_set_new(object, "kernel", text_json_name(incident->other_kernel));
    json_object_set_new(object, "api", text_json_filled(incident->other_api));
    json_object_set_new(object, "stack",
                        stacks_json(diagnosis->diagnoser, incident, incident->other.stack, kernel));
    json_object_set_new(object, "site", json_null());
    json_object_set_new(object, "access",
                        json_string(incident->other.access == ACCESS_WRITE ? "write" : "read"));
    json_object_set_new(object, "stream", json_integer((json_int_t)incident->other.stream));
    return object;
}
