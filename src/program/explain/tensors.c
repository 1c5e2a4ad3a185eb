/* Matches the guilty launch's buffers with the tensors that Python variables refer to. */
#include "explain/tensors.h"

#include "report/finding.h"

enum { AXIS_LIMIT = 64 };

static json_int_t along(const json_t *tensor, const char *key, size_t axis)
{
    return json_integer_value(json_array_get(field(tensor, key), axis));
}

double tensors_count_elements(const json_t *tensor)
{
    double elements = 1;
    for (size_t axis = 0; axis < json_array_size(field(tensor, "shape")); axis++)
        elements *= along(tensor, "strides", axis) ? (double)along(tensor, "shape", axis) : 1;
    return elements;
}

/* Unlike the first of many tensors in a pool that was left whole. */
static bool fills(const json_t *tensor, const struct record_allocation *buffer)
{
    return (uint64_t)field_number(tensor, "address") == buffer->address &&
           2 * tensors_count_elements(tensor) * (double)field_number(tensor, "item_size") >
               (double)buffer->size;
}

/* The user's own names come first, then the tensor that the kernel was given, then the largest. */
static double fitness(const json_t *tensor, const struct argument *argument)
{
    bool given = argument && argument->value == (uint64_t)field_number(tensor, "address");
    return tensors_count_elements(tensor) * (given ? 0x1p64 : 1) *
           (field_true(tensor, "own") ? 0x1p128 : 1);
}

/* A freed buffer's address may be another tensor's by now. */
static void add_match(json_t *tensors, const struct diagnosis *diagnosis,
                      const struct allocation *buffer, const json_t *known)
{
    if (!buffer || buffer->raw.state != ALLOCATION_LIVE || tensors_find(tensors, buffer->raw.id))
        return;
    const struct argument *argument = buffer == diagnosis->owner && diagnosis->pointer
                                          ? diagnosis->pointer
                                          : owner_argument(diagnosis, buffer);
    json_t *tensor, *best = NULL;
    size_t i;
    json_array_foreach (known, i, tensor) {
        uint64_t address = (uint64_t)field_number(tensor, "address");
        bool meant = (argument && address == argument->value) || fills(tensor, &buffer->raw);
        if (meant && fitness(tensor, argument) > (best ? fitness(best, argument) : 0))
            best = tensor;
    }
    if (!best)
        return;
    json_t *entry = json_copy(best);
    json_object_del(entry, "address");
    json_object_del(entry, "own");
    json_object_set_new(entry, "allocation", json_integer((json_int_t)buffer->raw.id));
    json_object_set_new(
        entry, "offset",
        json_integer(field_number(best, "address") - (json_int_t)buffer->raw.address));
    json_array_append_new(tensors, entry);
}

json_t *tensors_match(const struct diagnosis *diagnosis, const json_t *known)
{
    json_t *tensors = json_array();
    add_match(tensors, diagnosis, diagnosis->owner, known);
    for (size_t i = 0; i < diagnosis->argument_count; i++)
        add_match(tensors, diagnosis, diagnosis->arguments[i].buffer, known);
    return tensors;
}

const json_t *tensors_find(const json_t *tensors, uint64_t id)
{
    size_t i;
    json_t *tensor;
    json_array_foreach (tensors, i, tensor) {
        if ((uint64_t)field_number(tensor, "allocation") == id)
            return tensor;
    }
    return NULL;
}

static int64_t divide_down(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

/* Of the axes that are not `done`, the one with the longest stride; `count` if none has any. An
 * axis of length 1 has an arbitrary stride, so it counts only as the outermost. */
static size_t widest_axis(const json_t *tensor, size_t count, const bool *done, bool outermost)
{
    size_t widest = count;
    for (size_t axis = 0; axis < count; axis++) {
        json_int_t stride = along(tensor, "strides", axis);
        bool counts = along(tensor, "shape", axis) > 1 || (outermost && axis == 0);
        if (!done[axis] && counts &&
            stride > (widest < count ? along(tensor, "strides", widest) : 0))
            widest = axis;
    }
    return widest;
}

/* Half of what lies between the rows of an axis, in elements. Those that are not `done` are its
 * inner ones. */
static int64_t half_gap(const json_t *tensor, size_t count, const bool *done, int64_t stride)
{
    double extent = 1;
    for (size_t axis = 0; axis < count; axis++) {
        if (!done[axis])
            extent +=
                (double)along(tensor, "strides", axis) * ((double)along(tensor, "shape", axis) - 1);
    }
    return extent > 0 && extent < (double)stride ? (stride - (int64_t)extent) / 2 : 0;
}

/* Which axes an index may leave. */
enum leeway { NO_AXIS, OUTERMOST_AXIS, ANY_AXIS };

static json_t *index_of(const json_t *tensor, int64_t offset, enum leeway leeway)
{
    size_t count = json_array_size(field(tensor, "shape"));
    int64_t item_size = field_number(tensor, "item_size"), rest;
    if (!count || count > AXIS_LIMIT || item_size < 1 ||
        __builtin_sub_overflow(offset, field_number(tensor, "offset"), &rest))
        return json_null();
    int64_t index[AXIS_LIMIT] = {0};
    bool done[AXIS_LIMIT] = {0}, outermost = true;
    rest = divide_down(rest, item_size);
    for (size_t axis; (axis = widest_axis(tensor, count, done, outermost)) < count;) {
        int64_t stride = along(tensor, "strides", axis);
        done[axis] = true;
        int64_t lead = leeway == ANY_AXIS ? half_gap(tensor, count, done, stride) : 0;
        if (__builtin_add_overflow(rest, lead, &rest))
            return json_null();
        index[axis] = divide_down(rest, stride);
        rest = rest % stride + (rest % stride < 0 ? stride : 0) - lead;
        bool may_leave = leeway >= (outermost ? OUTERMOST_AXIS : ANY_AXIS);
        if (!may_leave && (index[axis] < 0 || index[axis] >= along(tensor, "shape", axis)))
            return json_null();
        outermost = false;
    }
    if (rest)
        return json_null();
    json_t *list = json_array();
    for (size_t axis = 0; axis < count; axis++)
        json_array_append_new(list, json_integer(index[axis]));
    return list;
}

json_t *tensors_index(const json_t *tensor, int64_t offset)
{
    return index_of(tensor, offset, OUTERMOST_AXIS);
}

json_t *tensors_index_within(const json_t *tensor, int64_t offset)
{
    return index_of(tensor, offset, NO_AXIS);
}

json_t *tensors_index_near(const json_t *tensor, int64_t offset)
{
    return index_of(tensor, offset, ANY_AXIS);
}
