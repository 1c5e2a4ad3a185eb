/* Weighs the evidence for one incident, and writes the finding. */
#include "diagnose/diagnosis.h"
#include "diagnose/frames.h"
#include "diagnose/stacks.h"
#include "diagnose/symbols.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { ERROR_ADDRESS = 700, ERROR_ASSERT = 710, ERROR_STACK = 714, ERROR_MISALIGNED = 716 };

static void open_dump(struct diagnosis *diagnosis, const char *path)
{
    uint32_t flags = diagnosis->incident->raw.flags;
    char problem[DIAGNOSE_PROBLEM_SIZE];
    if ((path && (diagnosis->dump = dump_open(path, problem))) || explanation_site(diagnosis))
        return;
    char *reason;
    if (path)
        reason = text_format("the GPU core dump could not be read (%s)", problem);
    else if (flags & INCIDENT_PRELIMINARY && !(flags & INCIDENT_EXPLAINING))
        reason = xstrdup("the process ended before the driver had written its GPU core dump. "
                         "Allow it more time, or use --thorough");
    else if (flags & INCIDENT_DUMP_CUPTI)
        reason =
            xstrdup("the driver writes no GPU core dump beside CUPTI, a profiler or --thorough. "
                    "Use --watch=shim with no profiler to get one");
    else if (flags & INCIDENT_DUMP_OFF)
        reason = xstrdup("GPU core dumps were off (--gpu-dump=off, MPS, your own CUDA settings, or "
                         "no driver support). --thorough gives them without one");
    else
        reason = xstrdup("the driver wrote no GPU core dump");
    text_add(diagnosis->notes, "The source line and thread are unknown: %s.", reason);
    free(reason);
}

static enum kind kind_from_error(int error)
{
    return error == ERROR_ASSERT       ? KIND_DEVICE_ASSERT
           : error == ERROR_STACK      ? KIND_STACK_OVERFLOW
           : error == ERROR_MISALIGNED ? KIND_MISALIGNED
                                       : KIND_KERNEL_FAULT;
}

static void note_missing_page(struct diagnosis *diagnosis)
{
    const struct record_incident *raw = &diagnosis->incident->raw;
    bool page_fault = diagnosis->dump ? diagnosis->dump->exception == EXCEPTION_PAGE_FAULT
                                      : raw->error == ERROR_ADDRESS;
    if (page_fault && (raw->flags & INCIDENT_NO_FAULT_QUEUE))
        text_add(diagnosis->notes, "The address is unknown: the driver's fault queue could not be "
                                   "opened. gpuguard doctor says why.");
    else if (page_fault && !diagnosis->dump)
        text_add(
            diagnosis->notes,
            "The driver recorded no page fault. That points to shared or local memory, a stack "
            "overflow, or an address that no memory can have.");
}

/* An address inside a buffer can be misaligned too, so this does not judge the bounds. */
static void find_misaligned_owner(struct diagnosis *diagnosis)
{
    diagnosis->owner = buffers_at(diagnosis->incident, diagnosis->launch, diagnosis->address);
    diagnosis->pointer = owner_argument(diagnosis, diagnosis->owner);
}

static void diagnose_fault(struct diagnosis *diagnosis, const char *dump_path)
{
    const struct record_incident *raw = &diagnosis->incident->raw;
    diagnosis->precision = raw->flags & INCIDENT_HAS_ADDRESS ? PRECISION_PAGE : PRECISION_NONE;
    diagnosis->address &= -diagnosis->page_size;
    diagnosis->size = 0;
    diagnosis->kind = kind_from_error(raw->error);
    open_dump(diagnosis, dump_path);
    launches_choose(diagnosis);
    if (diagnosis->dump)
        crash_examine(diagnosis);

    if (diagnosis->kind == KIND_STACK_OVERFLOW)
        diagnosis->limit = raw->limit;
    /* An address that no memory can have may still be a buffer's, with an offset that wrapped. */
    if ((diagnosis->kind == KIND_KERNEL_FAULT || diagnosis->kind == KIND_WILD_POINTER) &&
        diagnosis->precision) {
        owner_classify(diagnosis);
    } else if (diagnosis->kind == KIND_KERNEL_FAULT) {
        note_missing_page(diagnosis);
    } else if (diagnosis->kind == KIND_MISALIGNED && diagnosis->precision) {
        find_misaligned_owner(diagnosis);
    }
    if (raw->flags & INCIDENT_DRIVER_HUNG)
        text_add(diagnosis->notes,
                 "The driver did not return after the fault, so gpuguard ended the process.");
}

/* For an incident that says what kind it is. */
static void diagnose_declared(struct diagnosis *diagnosis, enum kind kind)
{
    const struct incident *incident = diagnosis->incident;
    diagnosis->kind = kind;
    diagnosis->limit = incident->raw.flags & INCIDENT_WRONG_MASK ? 0 : incident->raw.limit;
    diagnosis->owner = incident_allocation(incident, incident->raw.allocation);
    diagnosis->pointer = owner_argument(diagnosis, diagnosis->owner);
    view_find_pointer(diagnosis);
    if (kind_table[kind].traits & KIND_NO_PLACE) {
        diagnosis->access = kind == KIND_STACK_OVERFLOW ? diagnosis->access : ACCESS_UNKNOWN;
        diagnosis->precision = PRECISION_NONE;
        diagnosis->size = kind == KIND_LEAK ? incident->raw.length : 0;
    }
}

static void diagnose_device_heap(struct diagnosis *diagnosis)
{
    const struct record_incident *raw = &diagnosis->incident->raw;
    bool freed = raw->flags & INCIDENT_WAS_FREED;
    diagnosis->owner = incident_allocation(diagnosis->incident, raw->allocation);
    if (!raw->length) {
        diagnosis->kind = freed ? KIND_DOUBLE_FREE : KIND_INVALID_FREE;
        diagnosis->access = ACCESS_UNKNOWN;
    } else {
        diagnosis->kind = freed ? KIND_USE_AFTER_FREE : KIND_OUT_OF_BOUNDS;
    }
}

static void diagnose_access(struct diagnosis *diagnosis)
{
    const struct record_incident *raw = &diagnosis->incident->raw;
    if (raw->flags & INCIDENT_DEVICE_HEAP) {
        diagnose_device_heap(diagnosis);
    } else if (raw->error == ERROR_MISALIGNED) {
        diagnosis->kind = KIND_MISALIGNED;
        if (raw->space == SPACE_GLOBAL)
            find_misaligned_owner(diagnosis);
        else
            diagnosis->precision = PRECISION_NONE;
    } else if (raw->space == SPACE_GLOBAL) {
        owner_classify(diagnosis);
    } else {
        diagnosis->kind =
            raw->space == SPACE_SHARED ? KIND_SHARED_OUT_OF_BOUNDS : KIND_LOCAL_OUT_OF_BOUNDS;
        diagnosis->limit = raw->limit;
    }
}

static void diagnose_free(struct diagnosis *diagnosis)
{
    const struct incident *incident = diagnosis->incident;
    const struct allocation *buffer = incident_allocation(incident, incident->raw.allocation);
    bool again =
        buffer && buffer->raw.state != ALLOCATION_LIVE && buffer->raw.address == diagnosis->address;
    diagnosis->owner = buffer;
    diagnosis->kind = again ? KIND_DOUBLE_FREE : KIND_INVALID_FREE;
    diagnosis->access = ACCESS_UNKNOWN;
    diagnosis->size = 0;
}

/* Returns false for a leak from a library's own cache. */
static bool diagnose(struct diagnosis *diagnosis, const char *evidence_path)
{
    const struct incident *incident = diagnosis->incident;
    enum incident_type type = incident->raw.type;
    enum kind declared = kind_declared(&incident->raw);
    if (type == INCIDENT_CANARY)
        diagnosis->access = ACCESS_WRITE;
    if (type == INCIDENT_CANARY || type == INCIDENT_ACCESS ||
        (type != INCIDENT_FAULT && incident->launch_count))
        launches_choose(diagnosis);
    if (type == INCIDENT_ACCESS)
        site_from_cubin(diagnosis, evidence_path);

    if (type == INCIDENT_FAULT)
        diagnose_fault(diagnosis, evidence_path);
    else if (declared)
        diagnose_declared(diagnosis, declared);
    else if (type == INCIDENT_ACCESS)
        diagnose_access(diagnosis);
    else if (type == INCIDENT_FREE)
        diagnose_free(diagnosis);
    else
        owner_classify(diagnosis);
    if (declared == KIND_LEAK && diagnosis->owner)
        return !stacks_caller_is_library(diagnosis->diagnoser, incident,
                                         diagnosis->owner->raw.stack);
    hints_add(diagnosis);
    /* After the hints, since the rerun's thread need not be the one that made this address. */
    if (explanation_site(diagnosis))
        site_from_rerun(diagnosis, explanation_site(diagnosis));
    explanation_add_notes(diagnosis);
    return true;
}

static json_t *time_json(uint64_t nanoseconds)
{
    time_t seconds = (time_t)(nanoseconds / 1000000000);
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &parts));
    return json_sprintf("%s.%09" PRIu64 "Z", text, nanoseconds % 1000000000);
}

static void write_process(json_t *finding, const struct record_header *header,
                          const struct incident *incident)
{
    json_object_set_new(finding, "pid", json_integer(header->pid));
    json_object_set_new(finding, "host", diagnose_text(header->host));
    json_object_set_new(finding, "program", diagnose_text(header->program));
    json_object_set_new(finding, "rank", text_json_integer(header->rank >= 0, header->rank));
    json_object_set_new(finding, "test", text_json_filled(incident->test));
    json_object_set_new(finding, "time", time_json(incident->raw.time_ns));
}

static void write_what(json_t *finding, const struct diagnosis *diagnosis)
{
    static const char *const evidence[] = {NULL,   "fault",    "canary", "copy", "free",
                                           "leak", "thorough", "order",  NULL,   "scan"};
    const struct record_incident *raw = &diagnosis->incident->raw;
    bool fatal = raw->type == INCIDENT_FAULT || (raw->type == INCIDENT_ACCESS && raw->error);
    bool once = raw->type == INCIDENT_LEAK || !raw->count;
    json_object_set_new(finding, "kind", json_string(kind_table[diagnosis->kind].name));
    json_object_set_new(finding, "access", text_json_access(diagnosis->access));
    json_object_set_new(finding, "evidence", json_string(evidence[raw->type]));
    json_object_set_new(finding, "summary", summary_json(diagnosis));
    json_object_set_new(finding, "count", json_integer(once ? 1 : (json_int_t)raw->count));
    json_object_set_new(finding, "fatal", json_boolean(fatal));
    json_object_set_new(finding, "error", text_json_integer(raw->error, raw->error));
}

static void write_where(json_t *finding, const struct diagnosis *diagnosis)
{
    static const char *const precisions[] = {NULL, "page", "byte"};
    static const char *const sides[] = {"before", "inside", "after"};
    const struct record_incident *raw = &diagnosis->incident->raw;
    const struct allocation *owner = diagnosis->precision ? diagnosis->owner : NULL;
    uint64_t address = diagnosis->address;
    enum side side = owner ? buffers_side(owner, address) : SIDE_INSIDE;
    int device = diagnosis->launch ? diagnosis->launch->raw.device : raw->device;
    uint64_t reach = side != SIDE_INSIDE ? record_reach(raw, &owner->raw) : 0;

    json_object_set_new(finding, "device", text_json_integer(device >= 0, device));
    json_object_set_new(finding, "address", text_json_address(diagnosis->precision, address));
    json_object_set_new(finding, "precision", diagnose_text(precisions[diagnosis->precision]));
    json_object_set_new(finding, "size",
                        text_json_integer(diagnosis->size, (int64_t)diagnosis->size));
    json_object_set_new(finding, "offset",
                        owner ? json_integer((json_int_t)(address - owner->raw.address))
                              : json_null());
    json_object_set_new(finding, "side", diagnose_text(owner ? sides[side] : NULL));
    json_object_set_new(finding, "distance",
                        side != SIDE_INSIDE
                            ? json_integer((json_int_t)buffers_distance(owner, address))
                            : json_null());
    json_object_set_new(finding, "reach", text_json_integer((int64_t)reach > 0, (int64_t)reach));
    json_object_set_new(finding, "limit",
                        text_json_integer(diagnosis->limit, (int64_t)diagnosis->limit));
    json_object_set_new(finding, "buffers",
                        text_json_integer(raw->type == INCIDENT_LEAK, (int64_t)raw->count));
}

static json_t *arguments_json(const struct diagnosis *diagnosis)
{
    json_t *list = json_array();
    for (size_t i = 0; i < diagnosis->argument_count && json_array_size(list) < LIST_LIMIT; i++) {
        const struct argument *argument = &diagnosis->arguments[i];
        if (argument->buffer)
            json_array_append_new(list, buffers_json(diagnosis, argument->buffer, argument));
    }
    return list;
}

static json_t *stack_if(bool applies, const struct diagnosis *diagnosis, uint32_t stack)
{
    return applies ? stacks_json(diagnosis->diagnoser, diagnosis->incident, stack, NULL)
                   : json_null();
}

static void write_further_stacks(json_t *finding, const struct diagnosis *diagnosis)
{
    const struct record_incident *raw = &diagnosis->incident->raw;
    bool overwritten = raw->flags & INCIDENT_OVERWRITTEN;
    json_object_set_new(finding, "descriptor_stack",
                        stack_if(raw->descriptor_stack, diagnosis, raw->descriptor_stack));
    json_object_set_new(
        finding, "mark_stack",
        stack_if(raw->flags & INCIDENT_MARKED && !overwritten, diagnosis, raw->mark_stack));
    json_object_set_new(finding, "temporary_stack",
                        stack_if(overwritten, diagnosis, raw->mark_stack));
    json_object_set_new(finding, "replay_stack",
                        stack_if(overwritten, diagnosis, raw->replay_stack));
}

static void write_who(json_t *finding, const struct diagnosis *diagnosis)
{
    const struct incident *incident = diagnosis->incident;
    const struct launch *launch = diagnosis->launch;
    uint32_t stack = launch ? launch->raw.stack : incident->raw.stack;
    if (diagnosis->kind == KIND_LEAK && diagnosis->owner)
        stack = diagnosis->owner->raw.stack;

    json_object_set_new(finding, "api", text_json_filled(launch ? launch->raw.api : incident->api));
    json_object_set_new(finding, "kernel", launches_guilty_json(diagnosis));
    json_object_set_new(
        finding, "stack",
        stacks_json(diagnosis->diagnoser, incident, stack, launch ? launch->name : NULL));
    write_further_stacks(finding, diagnosis);
    json_object_set_new(finding, "view", view_json(diagnosis));
    json_object_set_new(finding, "elements", trail_elements_json(diagnosis));
    json_object_set_new(finding, "trail", trail_json(diagnosis));
    json_object_set_new(finding, "other", race_other_json(diagnosis));
    json_object_set_new(finding, "maybe_another_process", json_boolean(diagnosis->maybe_elsewhere));
    json_object_set(finding, "candidates", diagnosis->candidates);
    json_object_set_new(finding, "site", site_json(&diagnosis->site));
    json_object_set_new(finding, "allocation",
                        buffers_json(diagnosis, diagnosis->owner, diagnosis->pointer));
    json_object_set_new(finding, "arguments", arguments_json(diagnosis));

    /* With no guilty launch, the stack of a fault is only that of the call that noticed. */
    const json_t *graph = json_object_get(json_object_get(finding, "kernel"), "graph");
    const json_t *caller =
        json_object_get(graph, "capture_stack") ?: json_object_get(finding, "stack");
    json_object_set_new(finding, "operator",
                        frames_operator(launch || *incident->api ? caller : NULL));
}

static void write_why(json_t *finding, const struct diagnosis *diagnosis)
{
    const struct allocation *buffer = explanation_origin(diagnosis);
    json_t *keys = explanation_keys(diagnosis);
    if (buffer)
        json_object_set_new(json_object_get(keys, "origin"), "allocation",
                            buffers_json(diagnosis, buffer, owner_argument(diagnosis, buffer)));
    json_object_update(finding, keys);
    json_decref(keys);
}

static json_t *running_json(struct diagnosis *diagnosis, const struct record_header *header)
{
    launches_choose(diagnosis);
    const struct launch *launch = diagnosis->launch;
    diagnosis->parameters = launch ? parameters_json(diagnosis) : NULL;
    json_t *stack = stacks_json(diagnosis->diagnoser, diagnosis->incident,
                                launch ? launch->raw.stack : 0, launch ? launch->name : NULL);
    json_t *running = json_pack(
        "{sf so so sO}", "seconds", (double)diagnosis->incident->raw.length / 1e9, "kernel",
        launches_guilty_json(diagnosis), "stack", stack, "candidates", diagnosis->candidates);
    write_process(running, header, diagnosis->incident);
    return running;
}

/* The path to free, or NULL. */
static char *locate(const char *directory, const char *file)
{
    return file && *file ? concat(*file == '/' ? "" : directory, file, NULL) : NULL;
}

/* Returns the path of the evidence file, for `end`. */
static char *begin(struct diagnosis *diagnosis, struct diagnoser *diagnoser, const char *directory,
                   const struct incident *incident)
{
    const struct record_incident *raw = &incident->raw;
    *diagnosis = (struct diagnosis){
        .diagnoser = diagnoser,
        .incident = incident,
        .page_size = raw->page_bits > 12 && raw->page_bits <= 16 ? 1U << raw->page_bits : 4096,
        .address_bits = raw->address_bits > 47 && raw->address_bits < 64 ? raw->address_bits : 47,
        .access = raw->access <= ACCESS_WRITE ? raw->access : ACCESS_UNKNOWN,
        .precision = PRECISION_BYTE,
        .address = raw->address,
        .size = raw->length,
        .candidates = json_array(),
        .hints = json_array(),
        .notes = json_array(),
    };
    explanation_open(diagnosis);
    symbols_recheck_files(diagnoser);
    return locate(directory, incident->evidence_file);
}

static void end(struct diagnosis *diagnosis, char *path)
{
    json_decref(diagnosis->explanation);
    json_decref(diagnosis->candidates);
    json_decref(diagnosis->hints);
    json_decref(diagnosis->notes);
    json_decref(diagnosis->parameters);
    json_decref(diagnosis->site.parameters);
    json_decref(diagnosis->site.stack);
    json_decref(diagnosis->other_site.stack);
    dump_close(diagnosis->dump);
    free(diagnosis->arguments);
    free(path);
}

json_t *finding_make(struct diagnoser *diagnoser, const struct record_header *header,
                     const char *directory, const struct incident *incident)
{
    struct diagnosis diagnosis;
    char *path = begin(&diagnosis, diagnoser, directory, incident);
    /* The helper suspects the launch all the same, and its rerun can show it to be guilty. */
    diagnosis.maybe_elsewhere =
        incident->raw.flags & INCIDENT_EXPORTED && !explanation_site(&diagnosis);
    json_t *finding = NULL;
    if (incident->raw.type == INCIDENT_RUNNING) {
        finding = running_json(&diagnosis, header);
    } else if (diagnose(&diagnosis, path)) {
        char *dump = locate(directory, incident->dump);
        diagnosis.parameters = diagnosis.launch ? parameters_json(&diagnosis) : NULL;
        finding = json_object();
        write_what(finding, &diagnosis);
        write_process(finding, header, incident);
        write_where(finding, &diagnosis);
        write_who(finding, &diagnosis);
        write_why(finding, &diagnosis);
        json_object_set(finding, "hints", diagnosis.hints);
        json_object_set(finding, "notes", diagnosis.notes);
        json_object_set_new(finding, "dump",
                            diagnose_text(dump && access(dump, F_OK) == 0 ? dump : NULL));
        free(dump);
    }
    end(&diagnosis, path);
    return finding;
}

void finding_inspect(struct diagnoser *diagnoser, const char *directory,
                     const struct incident *incident, struct diagnose_inspector inspector)
{
    struct diagnosis diagnosis;
    char *path = begin(&diagnosis, diagnoser, directory, incident);
    if (diagnose(&diagnosis, path))
        inspector.inspect(&diagnosis, inspector.context);
    end(&diagnosis, path);
}
