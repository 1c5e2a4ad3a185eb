/* Likely causes and next steps. Each is given only when the evidence has its mark. */
#include "diagnose/diagnosis.h"
#include "diagnose/frames.h"
#include "diagnose/signature.h"
#include "diagnose/stacks.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LARGEST_ACCESS = 16, RECENT_LAUNCHES = 16, CANARY_ALIGNMENT = 256 };
static const uint64_t WRAP = UINT64_C(1) << 32;

/* From the type of the argument that points to the buffer; 0 if that does not say. */
static uint64_t declared_element(const struct diagnosis *diagnosis)
{
    const struct argument *pointer = diagnosis->pointer;
    return pointer ? signature_pointee(diagnosis->launch->name, pointer->index).size : 0;
}

uint64_t hints_wrap_unit(const struct diagnosis *diagnosis, const struct allocation *buffer)
{
    uint64_t distance = buffers_distance(buffer, diagnosis->address);
    if (buffers_side(buffer, diagnosis->address) != SIDE_BEFORE || distance < NEAR_DISTANCE)
        return 0;
    uint64_t doubt = diagnosis->precision == PRECISION_PAGE ? diagnosis->page_size : 0;
    for (uint64_t unit = LARGEST_ACCESS; unit; unit /= 2)
        if (distance <= unit * WRAP / 2 + doubt && unit * WRAP - distance < buffer->raw.size)
            return unit;
    return 0;
}

static void hint_wrap(struct diagnosis *diagnosis)
{
    const struct record_allocation *raw = &diagnosis->owner->raw;
    uint64_t offset = diagnosis->address - raw->address;
    uint64_t unit = hints_wrap_unit(diagnosis, diagnosis->owner);
    if (unit) {
        text_add(
            diagnosis->hints,
            "The distance fits a 32-bit wrap: a signed 32-bit %s overflowed on the way to offset "
            "%s, which is inside the buffer. Compute it in 64 bits.",
            unit == 1 ? "byte offset" : "index", NUMBER(offset + unit * WRAP));
        return;
    }
    if (buffers_distance(diagnosis->owner, diagnosis->address) < NEAR_DISTANCE)
        return;
    for (unit = 1; unit <= LARGEST_ACCESS; unit *= 2)
        if (unit * WRAP - offset - 1 < 16 * diagnosis->page_size)
            text_add(
                diagnosis->hints,
                "The distance fits a 32-bit wrap: a small negative %s was treated as unsigned.",
                unit == 1 ? "byte offset" : "index");
}

/* The thread's number in a one-dimensional launch, if the site gives it. */
static bool thread_number(const struct diagnosis *diagnosis, uint64_t *number)
{
    const struct record_launch *launch = &diagnosis->launch->raw;
    const struct site *site = &diagnosis->site;
    *number = (uint64_t)site->block[0] * launch->block[0] + site->thread[0];
    return site->has_thread &&
           launches_thread_count(diagnosis->launch) == (uint64_t)launch->grid[0] * launch->block[0];
}

/* With no type to go by, the element size is the one that puts a thread at its own element. */
static uint64_t implied_element(const struct diagnosis *diagnosis, uint64_t offset,
                                uint64_t threads)
{
    uint64_t number;
    if (thread_number(diagnosis, &number))
        return diagnosis->precision == PRECISION_BYTE && number * diagnosis->size == offset
                   ? diagnosis->size
                   : 0;
    uint64_t end = offset + diagnosis->size;
    if (diagnosis->incident->raw.type == INCIDENT_CANARY && end % threads == 0 &&
        end / threads <= LARGEST_ACCESS)
        return end / threads;
    return 0;
}

/* Whether surplus threads, each at its own element, explain the address. A bad index that was read
 * from memory can land in the same range, so the evidence has to say more than that. */
static bool fits_surplus_threads(const struct diagnosis *diagnosis, uint64_t element,
                                 uint64_t threads)
{
    uint64_t elements = diagnosis->owner->raw.size / element, number;
    uint64_t offset = diagnosis->address - diagnosis->owner->raw.address;
    if (elements < 2 || offset / element >= threads)
        return false;
    if (thread_number(diagnosis, &number))
        return diagnosis->precision == PRECISION_BYTE ? number == offset / element
                                                      : number >= elements;
    /* Together they write from the buffer's end to the last thread's element or the canary's end.
     */
    if (diagnosis->incident->raw.type == INCIDENT_CANARY)
        return offset / element == elements &&
               ((offset + diagnosis->size - 1) / element == threads - 1 ||
                (diagnosis->address + diagnosis->size) % CANARY_ALIGNMENT == 0);
    /* With only a page to go by, the launch must look like the length rounded up. */
    return threads / 2 <= elements;
}

static void hint_thread_count(struct diagnosis *diagnosis)
{
    uint64_t size = diagnosis->owner->raw.size;
    uint64_t offset = diagnosis->address - diagnosis->owner->raw.address;
    uint64_t threads = launches_thread_count(diagnosis->launch);
    if (!threads || buffers_side(diagnosis->owner, diagnosis->address) != SIDE_AFTER)
        return;
    uint64_t element = declared_element(diagnosis);
    if (!element)
        element = implied_element(diagnosis, offset, threads);
    if (!element || size % element != 0 || !fits_surplus_threads(diagnosis, element, threads))
        return;
    text_add(diagnosis->hints,
             "The launch has more threads (%s) than the buffer has elements (%s of %s). Check the "
             "thread's index against the length.",
             NUMBER(threads), NUMBER(size / element), BYTES(element));
}

static void hint_index_minus_one(struct diagnosis *diagnosis)
{
    uint64_t distance = buffers_distance(diagnosis->owner, diagnosis->address);
    uint64_t element = declared_element(diagnosis);
    bool is_one_access = distance == diagnosis->size && distance <= LARGEST_ACCESS &&
                         (distance & (distance - 1)) == 0;
    if (diagnosis->precision == PRECISION_BYTE &&
        buffers_side(diagnosis->owner, diagnosis->address) == SIDE_BEFORE &&
        (element ? distance == element : is_one_access))
        text_add(diagnosis->hints, "The access is one element before the start, as from index -1.");
}

static void hint_failed_allocation(struct diagnosis *diagnosis)
{
    const struct incident *incident = diagnosis->incident;
    const struct launch *launch = diagnosis->launch;
    if (!incident->raw.failed_size ||
        (launch && launch->raw.id - incident->raw.failed_clock - 1 >= RECENT_LAUNCHES))
        return;
    json_t *stack = stacks_json(diagnosis->diagnoser, incident, incident->raw.failed_stack, NULL);
    const json_t *frame = frames_best(stack);
    char *place =
        frame ? text_format(", at %s:%lld", field_text(frame, "file"), field_number(frame, "line"))
              : xstrdup("");
    text_add(diagnosis->hints,
             "An allocation failed %sbefore this (%s bytes%s). Check that call's result.",
             launch ? "just " : "", NUMBER(incident->raw.failed_size), place);
    free(place);
    json_decref(stack);
}

static void hint_canary(struct diagnosis *diagnosis)
{
    const struct record_allocation *raw = &diagnosis->owner->raw;
    bool guarded = raw->protection == PROTECTION_GUARD;
    enum side side = buffers_side(diagnosis->owner, diagnosis->address);
    /* The lowest set bit of the size is the alignment that leaves no slack. */
    uint64_t tight = raw->size & -raw->size;
    char other[32] = "";
    if (guarded && side == SIDE_BEFORE)
        snprintf(other, sizeof other, " or --guard=front");
    else if (guarded && side == SIDE_AFTER && tight >= 4 && tight < 256)
        snprintf(other, sizeof other, " or --align=%" PRIu64, tight);
    text_add(
        diagnosis->hints,
        "A canary shows the bytes but not the instruction. For the source line and the thread, "
        "run with --thorough%s.",
        other);
}

static void hint_stale_pointer(struct diagnosis *diagnosis)
{
    const struct launch *launch = diagnosis->launch;
    if (launch && !buffers_was_freed(diagnosis->owner, launch))
        text_add(diagnosis->hints, "The kernel was launched before the free, but the free did not "
                                   "wait for it. Order the free after the kernel's stream.");
    else if (launch && launch->raw.node && diagnosis->pointer)
        text_add(diagnosis->hints, "A graph keeps the pointers that it was captured with. Keep the "
                                   "buffer for as long as the graph, or update the node.");
}

/* A program refills a graph's other inputs on purpose, but seldom its pointers. */
static void hint_changed_source(struct diagnosis *diagnosis)
{
    const struct allocation *table = explanation_pointer_table(diagnosis);
    if (table && uses_source_changed(diagnosis, table))
        text_add(diagnosis->hints, "A graph's copy reads the host's memory again in each replay. "
                                   "Keep that memory from other use for as long as the graph.");
}

void hints_add(struct diagnosis *diagnosis)
{
    enum incident_type type = diagnosis->incident->raw.type;
    /* These hints go by the launch and its arguments, which say nothing of that memory. */
    if (diagnosis->incident->raw.flags & INCIDENT_DEVICE_HEAP)
        return;
    if (diagnosis->incident->raw.flags & INCIDENT_OUTSIDE_VIEW) {
        text_add(diagnosis->hints,
                 "Check the strides and sizes that the kernel uses against the view's. If it "
                 "is meant to reach further, pass the whole tensor.");
        return;
    }
    hint_changed_source(diagnosis);
    switch (diagnosis->kind) {
    case KIND_OUT_OF_BOUNDS:
        if (diagnosis->incident->raw.descriptor_stack)
            text_add(diagnosis->hints,
                     "The tensor descriptor's sizes or strides are too large for the buffer.");
        if (type == INCIDENT_COPY || diagnosis->incident->raw.descriptor_stack)
            break;
        hint_wrap(diagnosis);
        hint_index_minus_one(diagnosis);
        if (diagnosis->launch && !explanation_origin(diagnosis))
            hint_thread_count(diagnosis);
        break;
    case KIND_USE_AFTER_FREE:
        if (diagnosis->incident->raw.flags & INCIDENT_OVERWRITTEN)
            text_add(diagnosis->hints,
                     "The graphs share a pool. Make a tensor that has to last before "
                     "the captures, or clone it before the next replay.");
        else if (diagnosis->incident->raw.flags & INCIDENT_MARKED)
            text_add(diagnosis->hints, "Something still refers to this block. If it has been "
                                       "handed out again, it has to be marked as allocated first.");
        else
            hint_stale_pointer(diagnosis);
        break;
    case KIND_NULL_POINTER:
        hint_failed_allocation(diagnosis);
        break;
    case KIND_STREAM_RACE:
    case KIND_DATA_RACE:
    case KIND_BARRIER_MISUSE:
        text_add(diagnosis->hints, "%s", race_hint(diagnosis));
        break;
    default:
        if (kind_table[diagnosis->kind].hint)
            text_add(diagnosis->hints, "%s", kind_table[diagnosis->kind].hint);
    }
    if (type == INCIDENT_CANARY && diagnosis->owner && !diagnosis->owner->raw.is_pooled &&
        !explanation_site(diagnosis))
        hint_canary(diagnosis);
}
