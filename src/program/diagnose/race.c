/* Describes a race between streams: the earlier operation, and the call that would order the two.
 */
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

json_t *race_other_json(const struct diagnosis *diagnosis)
{
    const struct incident *incident = diagnosis->incident;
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
