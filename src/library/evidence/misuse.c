/* Errors that the host can see by itself: bad copies, memsets and frees. */
#include "evidence/misuse.h"

#include "base/platform.h"
#include "evidence/publish.h"
#include "heap/marks.h"
#include "heap/nested.h"
#include "stacks/stacks.h"

static int current_device(void)
{
    CUdevice device = 0;
    DRIVER(cuCtxGetDevice(&device));
    return device;
}

static void report(struct record_incident facts, const char *api,
                   const struct allocation *allocation)
{
    facts.flags |= INCIDENT_HAS_ADDRESS;
    facts.error = facts.flags & INCIDENT_MARKED ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    facts.allocation = allocation ? allocation->facts.id : 0;
    if (!allocation && incident_address_is_host(facts.address))
        facts.flags |= INCIDENT_HOST_ADDRESS;

    struct incident incident;
    incident_begin(&incident, facts, api, NULL);
    incident_add_allocation(&incident, allocation);
    incident.key = hash_mix(hash_mix(incident.key, facts.stack), facts.flags << 2 | facts.access);
    if (allocation)
        incident.key = hash_mix(incident.key, (uint64_t)allocation->facts.stack << 32 |
                                                  allocation->facts.free_stack);
    incident_publish(&incident);
}

const struct allocation *misuse_bounds_of(struct span span)
{
    return pooled_bounds_of_copy(heap_find_innermost(span.address), span.address, span.length);
}

void misuse_report_span(const char *api, struct span span)
{
    struct record_incident facts = {.type = INCIDENT_COPY,
                                    .access = span.access,
                                    .address = span.address,
                                    .length = span.length,
                                    .device = current_device(),
                                    .stack = stacks_capture(STACK_CALL)};
    const struct allocation *allocation = misuse_bounds_of(span);
    report(facts, api, allocation ? allocation : allocation_recall(span.address));
}

void misuse_check_marks(const char *api, struct span span)
{
    const struct allocation *buffer = span.has_gaps ? NULL : heap_find_innermost(span.address);
    struct mark mark;
    if (!buffer || !marks_find(buffer, span.address, span.length, UINT64_MAX, &mark))
        return;
    uint64_t first = most(mark.begin, span.address);
    struct record_incident facts = {.type = INCIDENT_COPY,
                                    .access = span.access,
                                    .address = first,
                                    .length = least(mark.end, span.address + span.length) - first,
                                    .device = current_device(),
                                    .stack = stacks_capture(STACK_CALL)};
    incident_note_mark(&facts, buffer, mark.stack);
    report(facts, api, buffer);
}

bool misuse_span_was_unknown(const char *api, struct span span)
{
    CUmemorytype type;
    bool unknown = span.length && span.on_device &&
                   DRIVER(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                                span.address)) == CUDA_ERROR_INVALID_VALUE;
    if (unknown)
        misuse_report_span(api, span);
    return unknown;
}

void misuse_report_free(const char *api, uint64_t address, bool wrong_call, uint32_t stack)
{
    struct record_incident facts = {.type = INCIDENT_FREE,
                                    .flags = wrong_call ? INCIDENT_WRONG_FREE_CALL : 0,
                                    .address = address,
                                    .device = current_device(),
                                    .stack = stack};
    const struct allocation *allocation = heap_find(address);
    struct allocation freed;
    if (allocation && allocation->given_up && allocation_live(allocation)) {
        /* The first free is still waiting for the device. */
        freed = *allocation;
        freed.facts.state = ALLOCATION_FREED;
        freed.facts.free_stack = allocation->given_up_at;
        allocation = &freed;
    }
    report(facts, api, allocation ? allocation : allocation_recall(address));
}
