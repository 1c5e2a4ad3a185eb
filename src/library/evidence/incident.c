/* Puts the evidence for one error into a record frame. */
#include "evidence/incident.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "common/explain.h"
#include "heap/heap.h"
#include "model/code.h"
#include "stacks/stacks.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { USES_STEPS = 1 << 20 };

static void mention_stack(struct incident *incident, uint32_t stack)
{
    incident->stacks = grow_or_die(incident->stacks, incident->stack_count, sizeof stack);
    incident->stacks[incident->stack_count++] = stack;
}

void incident_begin(struct incident *incident, struct record_incident facts, const char *api,
                    const char *evidence_file)
{
    const char *test = getenv("PYTEST_CURRENT_TEST");
    facts.time_ns = clock_read(CLOCK_REALTIME);
    facts.count = most(facts.count, 1);
    facts.page_bits = (uint8_t)__builtin_ctzl(processor_page_size());
    facts.address_bits = (uint8_t)processor_address_bits();
    *incident = (struct incident){.facts = facts};
    incident->key = hash_mix(record_checksum(test, test ? strlen(test) : 0), facts.type);
    frame_add(&incident->frame, RECORD_INCIDENT, &facts, sizeof facts);
    frame_add_text(&incident->frame, api);
    frame_add_text(&incident->frame, test);
    frame_add_text(&incident->frame, evidence_file);
}

/* The rest of the frame's limit is for stacks. */
static bool has_room(const struct incident *incident)
{
    return incident->frame.size < RECORD_FRAME_LIMIT / 4;
}

/* A sub-allocation is exported with the memory around it. */
static bool is_exported(const struct allocation *buffer)
{
    const struct allocation *outer = heap_find(buffer->facts.address);
    return buffer->exported || (outer && outer->exported);
}

static void relate_to_buffer(struct incident *incident, const struct allocation *buffer)
{
    struct record_incident *facts = &incident->facts;
    bool is_named = facts->allocation == buffer->facts.id;
    if (is_named || facts->address - buffer->facts.territory < buffer->facts.territory_size)
        incident->reach = most(incident->reach, record_reach(facts, &buffer->facts));
    if (is_named && facts->type == INCIDENT_CANARY && is_exported(buffer))
        facts->flags |= INCIDENT_EXPORTED;
}

void incident_add_allocation(struct incident *incident, const struct allocation *allocation)
{
    if (!allocation ||
        !frame_first_mention(&incident->frame, RECORD_ALLOCATION, allocation->facts.id))
        return;
    relate_to_buffer(incident, allocation);
    frame_add(&incident->frame, RECORD_ALLOCATION, &allocation->facts, sizeof allocation->facts);
    frame_add_text(&incident->frame, allocation->name);
    mention_stack(incident, allocation->facts.stack);
    mention_stack(incident, allocation->facts.free_stack);
}

/* What a rerun has to repeat beside the shape. */
static void describe_manner(struct record_launch *facts, const struct operation *work)
{
    bool cooperative = work->api && strstr(work->api, "Cooperative");
    for (uint32_t i = 0; i < work->attribute_count; i++) {
        const CUlaunchAttribute *attribute = &work->attributes[i];
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            memcpy(facts->cluster, &attribute->value.clusterDim, sizeof facts->cluster);
        else if (attribute->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
            cooperative = attribute->value.cooperative;
    }
    facts->flags =
        (cooperative ? LAUNCH_COOPERATIVE : 0) | (work->kernel->may_block ? LAUNCH_MAY_BLOCK : 0);
}

static void add(struct incident *incident, const struct operation *launch,
                const struct operation *work, uint32_t node, struct record_launch facts)
{
    if (incident->launch_count == RECORD_LAUNCH_LIMIT || !has_room(incident)) {
        incident->facts.flags |= INCIDENT_LAUNCHES_MISSING;
        return;
    }
    incident->launches =
        grow_or_die(incident->launches, incident->launch_count, sizeof *incident->launches);
    incident->kernels =
        grow_or_die(incident->kernels, incident->launch_count, sizeof *incident->kernels);
    const struct kernel *kernel = work->kernel;
    incident->kernels[incident->launch_count] =
        (struct explain_kernel){work->function, code_name_key(kernel->name)};
    incident->launches[incident->launch_count++] = (struct uses_launch){launch->id, node};
    describe_manner(&facts, work);
    facts.id = launch->id;
    facts.stream = launch->stream_id;
    facts.device = launch->fence.stream->context->device->ordinal;
    facts.stack = launch->stack;
    facts.shared_bytes = work->shared_bytes;
    memcpy(facts.grid, work->grid, sizeof facts.grid);
    memcpy(facts.block, work->block, sizeof facts.block);
    snprintf(facts.api, sizeof facts.api, "%s", launch->api);
    frame_add(&incident->frame, RECORD_LAUNCH, &facts, sizeof facts);
    frame_add_text(&incident->frame, kernel->name);
    mention_stack(incident, facts.stack);
    mention_stack(incident, facts.capture_stack);

    struct record_parameters parameters = {0};
    for (; parameters.count < kernel->parameter_count; parameters.count++) {
        struct record_parameter place = kernel->parameters[parameters.count];
        if ((uint32_t)place.offset + place.size > work->argument_bytes)
            break;
    }
    frame_add(&incident->frame, RECORD_PARAMETERS, &parameters, sizeof parameters);
    frame_add_tail(&incident->frame, kernel->parameters,
                   parameters.count * sizeof *kernel->parameters);
    frame_add_tail(&incident->frame, work->arguments, work->argument_bytes);
    for (uint32_t i = 0; i < work->buffer_count; i++) {
        const struct allocation *buffer = work->buffers[i];
        if (buffer->facts.born < launch->id)
            incident_add_allocation(incident, buffer);
    }
}

void incident_add_launch(struct incident *incident, const struct operation *launch)
{
    add(incident, launch, launch, 0, (struct record_launch){0});
}

void incident_add_node(struct incident *incident, const struct operation *launch,
                       const struct replay *replay, const struct replay_node *node)
{
    if (node->launch.kernel)
        add(incident, launch, &node->launch, (uint32_t)(node - replay->nodes),
            (struct record_launch){.capture_stack = node->launch.stack,
                                   .node = node->number,
                                   .node_count = replay->kernel_count});
}

void incident_note_mark(struct record_incident *facts, const struct allocation *buffer,
                        uint32_t stack)
{
    bool is_ours = stack && stack == buffer->pooled.loss.made_at;
    facts->flags |= INCIDENT_MARKED | (is_ours ? INCIDENT_OVERWRITTEN : 0);
    facts->mark_stack = stack;
    facts->replay_stack = is_ours ? buffer->pooled.loss.replayed_at : 0;
}

static void add_call(struct incident *incident, uint32_t stack, const char *api, const char *kernel)
{
    frame_add_text(&incident->frame, api);
    frame_add_text(&incident->frame, kernel);
    mention_stack(incident, stack);
}

void incident_add_other(struct incident *incident, struct record_other other, const char *api,
                        const char *kernel)
{
    frame_add(&incident->frame, RECORD_OTHER, &other, sizeof other);
    add_call(incident, other.stack, api, kernel);
}

void incident_add_step(struct incident *incident, struct record_step step, const char *api,
                       const char *kernel)
{
    frame_add(&incident->frame, RECORD_STEP, &step, sizeof step);
    add_call(incident, step.stack, api, kernel);
}

struct use_target {
    struct incident *incident;
    uint32_t launch;
};

static void add_use(void *data, struct record_use *use, const char *api, const char *kernel)
{
    const struct use_target *target = data;
    if (!has_room(target->incident))
        return;
    use->launch = target->launch;
    frame_add(&target->incident->frame, RECORD_USE, use, sizeof *use);
    frame_add_text(&target->incident->frame, api);
    frame_add_text(&target->incident->frame, kernel);
    mention_stack(target->incident, use->stack);
}

void incident_add_uses(struct incident *incident)
{
    uint64_t steps = USES_STEPS;
    for (uint32_t i = 0; i < incident->launch_count; i++)
        uses_find(incident->launches[i], &steps, add_use, &(struct use_target){incident, i});
}

void incident_complete(struct incident *incident)
{
    memcpy(incident->frame.bytes + sizeof(struct record_item), &incident->facts,
           sizeof incident->facts);
    mention_stack(incident, incident->facts.stack);
    mention_stack(incident, incident->facts.failed_stack);
    mention_stack(incident, incident->facts.descriptor_stack);
    mention_stack(incident, incident->facts.mark_stack);
    mention_stack(incident, incident->facts.replay_stack);
    for (size_t i = 0; i < incident->stack_count &&
                       incident->frame.size < RECORD_FRAME_LIMIT - MIB - EXPLAIN_RESULT_LIMIT;
         i++)
        stacks_write(&incident->frame, incident->stacks[i]);
}

void incident_release(struct incident *incident)
{
    frame_release(&incident->frame);
    free(incident->launches);
    free(incident->kernels);
    free(incident->stacks);
}

/* The kernel copies the byte, so a bad address is an error and not a signal. */
bool incident_address_is_host(uint64_t address)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    bool readable = syscall(SYS_write, ends[1], address, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return readable;
}
