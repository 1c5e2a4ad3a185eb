/* Describes a race or a misused barrier: the other side, and what would put it right. */
#include "diagnose/diagnosis.h"
#include "diagnose/stacks.h"

static const char *stream_hint(const struct incident *incident)
{
    bool python = false;
    for (size_t i = 0; i < incident->frame_count; i++)
        python |= incident->frames[i].function != NULL;
    if (incident->raw.flags & INCIDENT_OF_TARGET)
        return python ? "A non-blocking copy to the host ends later. Synchronize its stream, or an "
                        "event after it, before using the result."
                      : "An asynchronous copy to the host ends later. Call cudaStreamSynchronize "
                        "or cudaEventSynchronize before using the result.";
    if (incident->raw.flags & INCIDENT_BY_HOST)
        return python ? "A non-blocking copy reads pinned memory later. Record an event after it, "
                        "and synchronize that before refilling the source."
                      : "An asynchronous copy reads pinned memory later. Record an event after it, "
                        "and call cudaEventSynchronize before refilling the source.";
    if (incident->raw.flags & INCIDENT_EARLY)
        return incident->other.access == ACCESS_WRITE
                   ? "The launch lets this kernel start early. Call cudaGridDependencySynchronize "
                     "before the access."
                   : "The kernel ahead triggers this one early. Call cudaGridDependencySynchronize "
                     "before the write, "
                     "as the other may still be reading.";
    if (incident->raw.flags & INCIDENT_BRANCHES)
        return python ? "Join the two branches with wait_stream or wait_event during the capture."
                      : "Give the graph an edge between the two nodes: in a capture, with "
                        "cudaEventRecord and cudaStreamWaitEvent.";
    if (incident->raw.flags & INCIDENT_BY_REUSE)
        return python ? "Call record_stream on the tensor with the other stream, or wait for that "
                        "stream with wait_stream before the tensor is freed."
                      : "Make the freeing stream wait for the other with cudaStreamWaitEvent, "
                        "before the free.";
    return python ? "Make the later stream wait for the earlier operation, with wait_stream or "
                    "wait_event."
                  : "Make the later stream wait for the earlier operation, with cudaEventRecord "
                    "after that operation and cudaStreamWaitEvent.";
}

const char *race_hint(const struct diagnosis *diagnosis)
{
    const struct record_incident *raw = &diagnosis->incident->raw;
    if (diagnosis->kind == KIND_STREAM_RACE)
        return stream_hint(diagnosis->incident);
    if (raw->flags & INCIDENT_WRONG_MASK)
        return "The mask has to name every thread that makes the call. Take it from __ballot_sync "
               "before the branch.";
    if (raw->flags & INCIDENT_SPLIT_BARRIER)
        return "Move the barrier out of the branch, so that the whole block reaches the same one.";
    if (raw->space == SPACE_SHARED && raw->flags & INCIDENT_IN_WARP)
        return "Put a barrier between the two accesses, or make them atomic. Within a warp, "
               "__syncwarp will do.";
    if (raw->space == SPACE_SHARED)
        return "Put a barrier between the two accesses, or make them atomic.";
    /* Atomics would not help a store, but they do help a sum. */
    if (explanation_origin(diagnosis) && diagnosis->access == ACCESS_WRITE &&
        !(raw->flags & INCIDENT_IN_WARP))
        return "Make those indices distinct. If they are padding, skip them in the kernel.";
    if (explanation_origin(diagnosis))
        return "Make those indices distinct, or use atomics if their values are meant to add up.";
    return "Give each thread its own element, write to a second buffer, or use atomics.";
}

json_t *race_other_json(const struct diagnosis *diagnosis)
{
    const struct incident *incident = diagnosis->incident;
    const struct site *site = &diagnosis->other_site;
    if (site->stack)
        return json_pack("{so sn s[] so ss? sn}", "kernel", text_json_name(site->function), "api",
                         "stack", "site", site_json(site), "access",
                         diagnosis->kind == KIND_DATA_RACE ? "write" : NULL, "stream");
    if (incident->raw.type != INCIDENT_RACE || !incident->other_api)
        return json_null();
    json_t *stack =
        stacks_json(diagnosis->diagnoser, incident, incident->other.stack, incident->other_kernel);
    bool by_host = incident->raw.flags & INCIDENT_BY_HOST;
    return json_pack("{so so so sn so so}", "kernel", text_json_name(incident->other_kernel), "api",
                     text_json_filled(incident->other_api), "stack", stack, "site", "access",
                     text_json_access(incident->other.access), "stream",
                     text_json_integer(!by_host, (int64_t)incident->other.stream));
}
