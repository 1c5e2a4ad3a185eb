/* Says in one line what happened. */
#include "common/syntax.h"
#include "diagnose/diagnosis.h"
#include "diagnose/stacks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FRAMES_IN_A_NOTE = 4 };

static void say_access(char **text, const struct diagnosis *diagnosis)
{
    static const char *const done[] = {"accessed", "read", "written"};
    static const char *const deeds[] = {"an access", "a read", "a write"};
    if (diagnosis->size)
        text_append(text, "%s %s", BYTES(diagnosis->size), done[diagnosis->access]);
    else
        text_append(text, "%s", deeds[diagnosis->access]);
}

static void say_buffer(char **text, const struct diagnosis *diagnosis)
{
    const struct allocation *buffer = diagnosis->owner;
    bool variable = buffer->raw.kind == ALLOCATION_VARIABLE;
    const char *noun = variable                                 ? "__device__ variable"
                       : buffer->raw.kind == ALLOCATION_PINNED  ? "pinned buffer"
                       : buffer->raw.kind == ALLOCATION_MANAGED ? "managed buffer"
                       : buffer->raw.kind == ALLOCATION_DEVICE_HEAP
                           ? "buffer from a kernel's malloc"
                           : "buffer";
    text_append(text, "%s %s-byte %s", diagnose_article(buffer->raw.size), NUMBER(buffer->raw.size),
                noun);
    if (*buffer->name) {
        char *name = variable ? text_demangle(buffer->name) : xstrdup(buffer->name);
        text_append(text, " \"%s\"", name);
        free(name);
    }
}

static void say_page(char **text, const struct diagnosis *diagnosis)
{
    if (diagnosis->precision == PRECISION_PAGE)
        text_append(text, " in the %" PRIu64 " KiB page", diagnosis->page_size >> 10);
}

static void say_place(char **text, const struct diagnosis *diagnosis)
{
    uint64_t distance = buffers_distance(diagnosis->owner, diagnosis->address);
    uint64_t offset = diagnosis->address - diagnosis->owner->raw.address;
    enum side side = buffers_side(diagnosis->owner, diagnosis->address);
    const char *direction = side == SIDE_AFTER ? "after" : "before";
    bool exact = diagnosis->precision == PRECISION_BYTE;
    say_page(text, diagnosis);
    if (side == SIDE_INSIDE)
        text_append(text, " at offset %s of ", NUMBER(offset));
    else if (distance == (side == SIDE_AFTER ? 0 : exact ? diagnosis->size : diagnosis->page_size))
        text_append(text, " directly %s ", direction);
    else
        text_append(text, "%s %s %s ", exact ? ", starting" : " that starts", BYTES(distance),
                    direction);
    say_buffer(text, diagnosis);
}

static void say_address(char **text, const struct diagnosis *diagnosis)
{
    say_page(text, diagnosis);
    if (diagnosis->precision)
        text_append(text, " at 0x%" PRIx64, diagnosis->address);
}

static void say_argument(char **text, const struct diagnosis *diagnosis)
{
    const struct argument *argument = diagnosis->pointer;
    if (!argument)
        return;
    text_append(text, "%s", diagnosis->incident->view_count ? " that was passed" : ", passed");
    if (argument->in_struct)
        text_append(text, " at byte %u of argument %u", argument->within, argument->index);
    else
        text_append(text, " as argument %u", argument->index);
    const char *name = field_text(json_array_get(diagnosis->parameters, argument->index), "name");
    if (name)
        text_append(text, " (%s)", name);
}

static const char *how_freed(const struct allocation *buffer)
{
    return buffer->raw.state == ALLOCATION_RESET ? "freed when its context was destroyed or reset"
                                                 : "freed";
}

/* For an access that begins inside the buffer and ends outside. */
static void say_overhang(char **text, const struct diagnosis *diagnosis)
{
    uint64_t excess = diagnosis->size - diagnosis->inside;
    text_append(text, " at offset %s of ", NUMBER(diagnosis->owner->raw.size - diagnosis->inside));
    say_buffer(text, diagnosis);
    text_append(text, ", %s past its end", BYTES(excess));
}

static void say_bad_access(char **text, const struct diagnosis *diagnosis)
{
    const struct record_incident *raw = &diagnosis->incident->raw;
    say_access(text, diagnosis);
    if (raw->space == SPACE_SHARED && diagnosis->limit)
        text_append(text, " at offset %s of the block's %s bytes of shared memory",
                    NUMBER(diagnosis->address), NUMBER(diagnosis->limit));
    else if (!diagnosis->owner)
        say_address(text, diagnosis);
    else if (diagnosis->inside)
        say_overhang(text, diagnosis);
    else
        say_place(text, diagnosis);

    if (raw->flags & INCIDENT_OUTSIDE_VIEW)
        text_append(text, ", outside the view of it");
    else if (raw->flags & INCIDENT_OVERWRITTEN)
        text_append(text, ", which another graph's replay has overwritten");
    else if (raw->flags & INCIDENT_MARKED)
        text_append(text, ", in a part that is marked as freed");
    else if (diagnosis->kind == KIND_USE_AFTER_FREE && diagnosis->owner)
        text_append(text, " that had been %s", how_freed(diagnosis->owner));
    if (raw->flags & INCIDENT_DEVICE_HEAP && !diagnosis->owner)
        text_append(text, ", in the heap of the kernels' malloc");
    if (diagnosis->kind == KIND_WRONG_DEVICE && diagnosis->owner)
        text_append(text, " on device %d, from device %d with no peer access",
                    diagnosis->owner->raw.device,
                    diagnosis->launch ? diagnosis->launch->raw.device : raw->device);
    if (raw->flags & INCIDENT_UNORDERED)
        text_append(text, ", with no barrier between that and a write by another thread%s",
                    raw->flags & INCIDENT_IN_WARP ? " of its warp" : "");
    else if (raw->flags & INCIDENT_IN_WARP)
        text_append(text, ", which several threads of one warp update at once");
    else if (kind_table[diagnosis->kind].ending)
        text_append(text, ", %s", kind_table[diagnosis->kind].ending);
    if (diagnosis->kind == KIND_WILD_POINTER)
        text_append(text, "%s",
                    diagnosis->precision ? ", which belongs to no buffer"
                                         : " at an address that no memory can have");
    if (diagnosis->kind == KIND_MISALIGNED && diagnosis->size)
        text_append(text, ", at an address that is not a multiple of %s", NUMBER(diagnosis->size));
    else if (diagnosis->kind == KIND_MISALIGNED)
        text_append(text, " at an address that is not a multiple of its size");
    say_argument(text, diagnosis);
}

static void say_small_space(char **text, const struct diagnosis *diagnosis)
{
    bool shared = diagnosis->kind == KIND_SHARED_OUT_OF_BOUNDS;

    say_access(text, diagnosis);
    if (diagnosis->precision && shared)
        text_append(text, " at offset %s,", NUMBER((int64_t)diagnosis->address));
    text_append(text, " outside the %s's ", shared ? "block" : "thread");
    if (diagnosis->limit)
        text_append(text, "%s bytes of ", NUMBER(diagnosis->limit));
    text_append(text, "%s memory", shared ? "shared" : "local");
}

static void say_barrier(char **text, const struct record_incident *raw)
{
    if (raw->flags & INCIDENT_WRONG_MASK)
        text_append(text,
                    "a thread synchronized its warp with the mask 0x%08" PRIx64
                    ", which leaves that thread out",
                    raw->limit);
    else
        text_append(text, "threads of one block were at different barriers at the same time");
}

static void say_stream(char **text, uint64_t stream)
{
    if (stream)
        text_append(text, "stream %" PRIu64, stream);
    else
        text_append(text, "the default stream");
}

static void say_race(char **text, const struct diagnosis *diagnosis)
{
    const struct incident *incident = diagnosis->incident;
    bool by_reuse = incident->raw.flags & INCIDENT_BY_REUSE;
    bool by_free = strstr(incident->api, "Free");
    if (by_free)
        text_append(text, "a free");
    else
        say_access(text, diagnosis);
    text_append(text, " in ");
    say_stream(text, incident->other.later_stream);
    if (diagnosis->owner && by_reuse) {
        text_append(text, ", to memory that the pool hands out again after the free of ");
        say_buffer(text, diagnosis);
    } else if (diagnosis->owner && by_free) {
        text_append(text, " of ");
        say_buffer(text, diagnosis);
    } else if (diagnosis->owner) {
        say_place(text, diagnosis);
    }
    text_append(text, ", with nothing to order it after a %s in ",
                incident->other.access == ACCESS_WRITE ? "write" : "read");
    say_stream(text, incident->other.stream);
}

static void say_overlap(char **text, const struct diagnosis *diagnosis)
{
    const struct incident *incident = diagnosis->incident;
    const char *deed = incident->other.access == ACCESS_WRITE ? "writes" : "reads";
    say_access(text, diagnosis);
    if (diagnosis->owner)
        say_place(text, diagnosis);
    if (incident->raw.flags & INCIDENT_EARLY)
        text_append(text, ", before this kernel had waited for the one ahead of it, which %s there",
                    deed);
    else
        text_append(text, ", while another branch of the graph %s there", deed);
}

static void say_refill(char **text, const struct diagnosis *diagnosis)
{
    const struct record_incident *raw = &diagnosis->incident->raw;
    bool of_target = raw->flags & INCIDENT_OF_TARGET;
    text_append(text, "the host %s byte %s of a copy's %s-byte %s", of_target ? "used" : "changed",
                NUMBER(raw->address - raw->span_start), NUMBER(raw->span_end - raw->span_start),
                of_target ? "target" : "source");
    if (diagnosis->owner) {
        text_append(text, ",");
        say_place(text, diagnosis);
    }
    text_append(text, "%s before it had waited for the copy",
                diagnosis->owner ? "," : " in registered memory");
}

static void say_bad_free(char **text, const struct diagnosis *diagnosis)
{
    const struct allocation *buffer = diagnosis->owner;
    uint32_t flags = diagnosis->incident->raw.flags;
    if (!buffer && flags & INCIDENT_WAS_FREED) {
        text_append(text, "0x%" PRIx64 " had already been freed", diagnosis->address);
    } else if (!buffer) {
        text_append(text, "0x%" PRIx64 " is %s", diagnosis->address,
                    flags & INCIDENT_HOST_ADDRESS ? "host memory that CUDA did not allocate"
                                                  : "not the start of any buffer");
    } else if (diagnosis->kind == KIND_DOUBLE_FREE) {
        say_buffer(text, diagnosis);
        text_append(text, " had already been %s", how_freed(buffer));
    } else if (diagnosis->address != buffer->raw.address) {
        text_append(text, "the pointer is");
        uint64_t distance = buffers_distance(buffer, diagnosis->address);
        enum side side = buffers_side(buffer, diagnosis->address);
        if (side == SIDE_INSIDE)
            distance = diagnosis->address - buffer->raw.address;
        text_append(text, " %s %s ", BYTES(distance),
                    side == SIDE_INSIDE  ? "into"
                    : side == SIDE_AFTER ? "after"
                                         : "before");
        say_buffer(text, diagnosis);
    } else {
        say_buffer(text, diagnosis);
        text_append(text, " was given to a call that does not free memory of its kind");
    }
}

static void say_unexplained(char **text, const struct diagnosis *diagnosis)
{
    switch (diagnosis->dump ? diagnosis->dump->exception : EXCEPTION_NONE) {
    case EXCEPTION_TRAP:
        text_append(text, "the kernel ran a trap instruction");
        break;
    case EXCEPTION_INSTRUCTION:
    case EXCEPTION_PROGRAM_COUNTER:
        text_append(text, "the kernel ran an illegal instruction or jumped out of its code");
        break;
    case EXCEPTION_ADDRESS_SPACE:
        say_access(text, diagnosis);
        text_append(text, " in a memory space that the instruction may not use");
        break;
    case EXCEPTION_OUT_OF_RANGE:
        say_access(text, diagnosis);
        text_append(text,
                    " outside shared or local memory, or at an address that no memory can have");
        break;
    default:
        if (diagnosis->precision || diagnosis->access) {
            say_bad_access(text, diagnosis);

        } else if (!diagnosis->incident->raw.error) {
            text_append(text, "the GPU stopped, and left no address");
        } else {
            text_append(text, "the GPU stopped with error %d, and left no address",
                        diagnosis->incident->raw.error);
        }
    }
}

json_t *summary_json(const struct diagnosis *diagnosis)
{
    const struct record_incident *raw = &diagnosis->incident->raw;
    char *text = NULL;
    switch (diagnosis->kind) {
    case KIND_DOUBLE_FREE:
    case KIND_INVALID_FREE:
        say_bad_free(&text, diagnosis);
        break;
    case KIND_SHARED_OUT_OF_BOUNDS:
    case KIND_LOCAL_OUT_OF_BOUNDS:
        say_small_space(&text, diagnosis);
        break;
    case KIND_STACK_OVERFLOW:
        text_append(&text, "a thread ran out of stack");
        if (diagnosis->limit)
            text_append(&text, "; the limit is %s bytes", NUMBER(diagnosis->limit));
        break;
    case KIND_DEVICE_ASSERT:
        text_append(&text, "an assertion failed in device code");
        break;
    case KIND_LEAK:
        text_append(&text, "%s in %s, never freed", BYTES(raw->length),
                    COUNT(raw->count, "buffer", "buffers"));
        break;
    case KIND_BARRIER_MISUSE:
        say_barrier(&text, raw);
        break;
    case KIND_STREAM_RACE:
        (raw->flags & INCIDENT_BY_HOST                       ? say_refill
         : raw->flags & (INCIDENT_EARLY | INCIDENT_BRANCHES) ? say_overlap
                                                             : say_race)(&text, diagnosis);
        break;
    case KIND_KERNEL_FAULT:
        say_unexplained(&text, diagnosis);
        break;
    default:
        (raw->type == INCIDENT_TRAIL ? trail_say : say_bad_access)(&text, diagnosis);
    }
    json_t *summary = diagnose_text(text);
    free(text);
    return summary;
}

static void say_frame(char **text, const json_t *frame)
{
    const char *file = field_text(frame, "file"), *module = field_text(frame, "module");
    const char *function = field_text(frame, "function"), *offset = field_text(frame, "offset");
    json_int_t line = field_number(frame, "line");
    if (file && line)
        text_append(text, "%s:%lld", lbasename(file), line);
    else
        text_append(text, "%s+%s", module ? lbasename(module) : "?", offset ? offset : "?");
    /* A template's whole name can fill a screen. */
    struct slice word = syntax_last(function ?: "").word;
    if (slice_length(word))
        text_append(text, " in %.*s", slice_length(word), word.start);
}

json_t *summary_failed_allocation(struct diagnoser *diagnoser, const struct incident *incident)
{
    char *text = NULL;
    uint64_t size = incident->failure.size;
    text_append(&text, "An allocation of %s failed", BYTES(size));
    json_t *stack = stacks_json(diagnoser, incident, incident->failure.stack, NULL), *frame;
    size_t i, own = 0, shown = 0;
    json_array_foreach (stack, i, frame)
        own += !field_true(frame, "framework");
    json_array_foreach (stack, i, frame) {
        if (shown == FRAMES_IN_A_NOTE || (own && field_true(frame, "framework")))
            continue;
        text_append(&text, shown++ ? ", from " : " at ");
        say_frame(&text, frame);
    }
    text_append(&text, ".");
    json_t *note = diagnose_text(text);
    json_decref(stack);
    free(text);
    return note;
}
