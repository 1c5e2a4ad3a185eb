/* Checks and unpacks the items of one frame. */
#include "diagnose/incident.h"

#include "diagnose/text.h"

#include <stdlib.h>
#include <string.h>

struct item {
    struct record_item head;
    const unsigned char *fixed;
    const unsigned char *tail;
    size_t tail_left;
    const char *flaw; /* the first thing found wrong with it */
};

/* Adds a zeroed element to an array whose capacity is the power of two at or above its count. */
static void *grow(void *array, size_t *count, size_t size)
{
    if ((*count & (*count - 1)) == 0)
        array = xrealloc(array, (*count ? 2 * *count : 1) * size);
    memset((char *)array + (*count)++ * size, 0, size);
    return array;
}
#define APPEND(array, count) ((array) = grow(array, &(count), sizeof *(array)), &(array)[(count)-1])

static void take_fixed(const struct item *item, void *fixed, size_t size)
{
    memset(fixed, 0, size);
    memcpy(fixed, item->fixed, item->head.fixed_size < size ? item->head.fixed_size : size);
}

/* A string that the writer left out reads as empty. */
static const char *take_string(struct item *item)
{
    const unsigned char *start = item->tail, *end = memchr(start, 0, item->tail_left);
    if (!end) {
        if (item->tail_left)
            item->flaw = "a string has no end";
        return "";
    }
    item->tail = end + 1;
    item->tail_left -= item->tail - start;
    return (const char *)start;
}

struct record_parameter incident_parameter(const struct launch *launch, uint32_t index)
{
    struct record_parameter parameter;
    memcpy(&parameter, launch->layout + index * sizeof parameter, sizeof parameter);
    return parameter;
}

static void take_parameters(struct item *item, struct launch *launch)
{
    struct record_parameters parameters;
    take_fixed(item, &parameters, sizeof parameters);
    size_t layout_size = parameters.count * sizeof(struct record_parameter);
    if (layout_size > item->tail_left) {
        item->flaw = "a parameter list is cut short";
        return;
    }
    launch->parameter_count = parameters.count;
    launch->layout = item->tail;
    launch->bytes = item->tail + layout_size;
    launch->size = item->tail_left - layout_size;

    size_t total = 0;
    for (uint32_t i = 0; i < parameters.count; i++) {
        struct record_parameter parameter = incident_parameter(launch, i);
        total += parameter.size;
        if ((size_t)parameter.offset + parameter.size > launch->size || total > UINT16_MAX)
            item->flaw = "a parameter lies outside its launch's bytes";
    }
}

static void take_launch(struct item *item, struct launch *launch)
{
    take_fixed(item, &launch->raw, sizeof launch->raw);
    launch->raw.api[sizeof launch->raw.api - 1] = '\0';
    launch->name = take_string(item);
}

static void take_allocation(struct item *item, struct allocation *allocation)
{
    struct record_allocation *raw = &allocation->raw;
    take_fixed(item, raw, sizeof *raw);
    allocation->name = take_string(item);
    if (raw->address > INT64_MAX || raw->size > INT64_MAX - raw->address)
        item->flaw = "an allocation lies outside the address space";
}

static void take_view(struct item *item, struct record_view *view)
{
    take_fixed(item, view, sizeof *view);
    view->name[sizeof view->name - 1] = view->dtype[sizeof view->dtype - 1] = '\0';
    if (view->rank > RECORD_VIEW_RANK)
        item->flaw = "a view has too many axes";
}

static void take_frame(struct item *item, struct stack_frame *frame, uint32_t stack)
{
    frame->stack = stack;
    if (item->head.type == RECORD_NATIVE_FRAME) {
        take_fixed(item, &frame->return_address, sizeof frame->return_address);
        return;
    }
    take_fixed(item, &frame->python, sizeof frame->python);
    frame->function = take_string(item);
    frame->file = take_string(item);
}

static void take_first(struct incident *incident, struct item *item)
{
    incident->first = item->head.type;
    if (incident->first == RECORD_NOTE) {
        incident->note = take_string(item);
    } else if (incident->first == RECORD_REPEAT) {
        take_fixed(item, &incident->repeat, sizeof incident->repeat);
        if (incident->repeat.count > INT64_MAX)
            item->flaw = "a count is out of range";
    } else if (incident->first == RECORD_INCIDENT) {
        take_fixed(item, &incident->raw, sizeof incident->raw);
        incident->api = take_string(item);
        incident->test = take_string(item);
        incident->evidence_file = take_string(item);
        incident->dump = incident->raw.type == INCIDENT_FAULT ? incident->evidence_file : NULL;
        if (incident->raw.type < INCIDENT_FAULT || incident->raw.type > INCIDENT_TRAIL)
            item->flaw = "the incident is of an unknown type";
        if (incident->raw.count > INT64_MAX)
            item->flaw = "a count is out of range";
    } else {
        item->flaw = "it does not start with an incident, a repeat or a note";
    }
}

static void take_later(struct incident *incident, struct item *item, struct record_stack *stack)
{
    switch (item->head.type) {
    case RECORD_LAUNCH:
        take_launch(item, APPEND(incident->launches, incident->launch_count));
        if (incident->launch_count > RECORD_LAUNCH_LIMIT)
            item->flaw = "it holds too many launches";
        break;
    case RECORD_PARAMETERS:
        if (incident->launch_count)
            take_parameters(item, &incident->launches[incident->launch_count - 1]);
        else
            item->flaw = "parameters come before any launch";
        break;
    case RECORD_ALLOCATION:
        take_allocation(item, APPEND(incident->allocations, incident->allocation_count));
        break;
    case RECORD_USE: {
        struct use *use = APPEND(incident->uses, incident->use_count);
        take_fixed(item, &use->raw, sizeof use->raw);
        use->api = take_string(item);
        use->kernel = take_string(item);
        break;
    }
    case RECORD_VIEW:
        take_view(item, APPEND(incident->views, incident->view_count));
        break;
    case RECORD_TENSOR:
        take_view(item, &incident->tensor);
        break;
    case RECORD_STEP: {
        struct step *step = APPEND(incident->steps, incident->step_count);
        take_fixed(item, &step->raw, sizeof step->raw);
        step->api = take_string(item);
        step->kernel = take_string(item);
        if (step->raw.role < STEP_INFINITY || step->raw.role > STEP_ARRIVED)
            item->flaw = "a step has an unknown role";
        break;
    }
    case RECORD_STACK:
        take_fixed(item, stack, sizeof *stack);
        break;
    case RECORD_NATIVE_FRAME:
    case RECORD_PYTHON_FRAME:
        take_frame(item, APPEND(incident->frames, incident->frame_count), stack->id);
        break;
    case RECORD_MODULE: {
        struct module *module = APPEND(incident->modules, incident->module_count);
        take_fixed(item, &module->raw, sizeof module->raw);
        module->path = take_string(item);
        break;
    }
    case RECORD_SITE:
        take_fixed(item, &incident->site, sizeof incident->site);
        incident->site_function = take_string(item);
        break;
    case RECORD_OTHER_SITE:
        take_fixed(item, &incident->other_site, sizeof incident->other_site);
        incident->has_other_site = true;
        break;
    case RECORD_OTHER:
        take_fixed(item, &incident->other, sizeof incident->other);
        incident->other_api = take_string(item);
        incident->other_kernel = take_string(item);
        break;
    case RECORD_EXPLANATION:
        incident->explanation = take_string(item);
        break;
    case RECORD_DUMP:
        incident->dump = take_string(item);
        break;
    case RECORD_PROBLEM:
        incident->is_problem = true;
        break;
    case RECORD_WITHDRAWAL:
        take_fixed(item, &incident->withdrawal, sizeof incident->withdrawal);
        break;
    case RECORD_FAILED_ALLOCATION:
        take_fixed(item, &incident->failure, sizeof incident->failure);
        break;
    default:
        break;
    }
}

bool incident_parse(struct incident *incident, const unsigned char *items, size_t size,
                    char problem[DIAGNOSE_PROBLEM_SIZE])
{
    *incident = (struct incident){0};
    struct record_stack stack = {0};
    size_t offset = 0;
    do {
        struct item item = {0};
        if (size - offset < sizeof item.head)
            return text_fail(problem, "an item is cut short");
        memcpy(&item.head, items + offset, sizeof item.head);
        size_t length = sizeof item.head + item.head.fixed_size + item.head.tail_size;
        if (length > size - offset)
            return text_fail(problem, "an item runs past the frame's end");
        item.fixed = items + offset + sizeof item.head;
        item.tail = item.fixed + item.head.fixed_size;
        item.tail_left = item.head.tail_size;

        if (offset == 0)
            take_first(incident, &item);
        else
            take_later(incident, &item, &stack);
        if (item.flaw)
            return text_fail(problem, "%s", item.flaw);
        offset += length;
    } while (offset < size);
    return true;
}

void incident_release(struct incident *incident)
{
    free(incident->launches);
    free(incident->allocations);
    free(incident->uses);
    free(incident->views);
    free(incident->steps);
    free(incident->frames);
    free(incident->modules);
}

const struct allocation *incident_allocation(const struct incident *incident, uint64_t id)
{
    for (size_t i = 0; id && i < incident->allocation_count; i++)
        if (incident->allocations[i].raw.id == id)
            return &incident->allocations[i];
    return NULL;
}
