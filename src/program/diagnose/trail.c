/* Describes the way by which a NaN or an unwritten value reached the host. */
#include "diagnose/diagnosis.h"
#include "diagnose/frames.h"
#include "diagnose/stacks.h"

#include <stdlib.h>

/* The index of the element that has this byte. The tensor has no gaps to speak of. */
static void find_index(const struct record_view *tensor, uint64_t offset, uint64_t *index)
{
    for (uint32_t i = 0; i < tensor->rank; i++)
        index[i] = tensor->strides[i] && tensor->shape[i]
                       ? offset / tensor->item_size / tensor->strides[i] % tensor->shape[i]
                       : 0;
}

/* As Python would slice them if they fill a box, and otherwise the first and the last. */
static char *name_elements(const struct record_view *tensor, uint64_t first, uint64_t end,
                           uint64_t count)
{
    uint64_t low[RECORD_VIEW_RANK], high[RECORD_VIEW_RANK], in_box = 1;
    find_index(tensor, first, low);
    find_index(tensor, end - 1, high);
    char *box = xstrdup(""), *from = xstrdup(""), *to = xstrdup("");
    for (uint32_t i = 0; i < tensor->rank; i++) {
        const char *comma = i ? ", " : "";
        in_box *= high[i] < low[i] ? 0 : high[i] - low[i] + 1;
        text_append(&from, "%s%lu", comma, low[i]);
        text_append(&to, "%s%lu", comma, high[i]);
        if (low[i] == high[i])
            text_append(&box, "%s%lu", comma, low[i]);
        else if (high[i] - low[i] + 1 == tensor->shape[i])
            text_append(&box, "%s:", comma);
        else
            text_append(&box, "%s%lu:%lu", comma, low[i], high[i] + 1);
    }
    char *text = in_box == count ? text_format("[%s]", box) : text_format("[%s] to [%s]", from, to);
    free(box);
    free(from);
    free(to);
    return text;
}

json_t *trail_elements_json(const struct diagnosis *diagnosis)
{
    const struct incident *incident = diagnosis->incident;
    const struct record_view *tensor = &incident->tensor;
    if (!tensor->item_size || !diagnosis->owner)
        return json_null();
    uint64_t start = diagnosis->owner->raw.address,
             count = incident->raw.length / tensor->item_size ?: 1;
    char *where =
        name_elements(tensor, incident->raw.address - start, incident->raw.span_end - start, count);
    json_t *object = view_tensor(tensor);
    json_object_del(object, "name");
    json_object_set_new(object, "count", json_integer((json_int_t)count));
    json_object_set_new(object, "where", diagnose_text(where));
    free(where);
    return object;
}

json_t *trail_json(const struct diagnosis *diagnosis)
{
    static const char *const roles[] = {NULL,      "infinity", "unwritten", "rest",
                                        "brought", "carried",  "arrived"};
    const struct incident *incident = diagnosis->incident;
    json_t *list = json_array();
    for (const struct step *step = incident->steps; step < incident->steps + incident->step_count;
         step++) {
        json_t *stack = stacks_json(diagnosis->diagnoser, incident, step->raw.stack, step->kernel);
        json_t *called = frames_operator(stack);
        json_array_append_new(list,
                              json_pack("{ss so so so so sI}", "role", roles[step->raw.role],
                                        "kernel", text_json_name(step->kernel), "api",
                                        text_json_filled(step->api), "operator", called, "stack",
                                        stack, "skipped", (json_int_t)step->raw.skipped));
    }
    return list;
}

static void say_part(char **text, const struct diagnosis *diagnosis)
{
    const struct record_view *tensor = &diagnosis->incident->tensor;
    json_t *elements = trail_elements_json(diagnosis);
    const char *name = field_text(explanation_entry(diagnosis, "tensors", diagnosis->owner), "name")
                           ?: diagnosis->owner->name;
    if (json_is_null(elements)) {
        text_append(text, "%s from offset %s of %s %s-byte buffer", BYTES(diagnosis->size),
                    NUMBER(diagnosis->address - diagnosis->owner->raw.address),
                    diagnose_article(diagnosis->owner->raw.size),
                    NUMBER(diagnosis->owner->raw.size));
    } else {
        text_append(text, "%s, %s, of %s %s tensor of shape (",
                    COUNT(field_number(elements, "count"), "element", "elements"),
                    field_text(elements, "where"), *tensor->dtype == 'i' ? "an" : "a",
                    tensor->dtype);
        for (uint32_t i = 0; i < tensor->rank; i++)
            text_append(text, "%s%lu", i ? ", " : "", tensor->shape[i]);
        text_append(text, "%s)", tensor->rank == 1 ? "," : "");
    }
    if (*name)
        text_append(text, " \"%s\"", name);
    json_decref(elements);
}

void trail_say(char **text, const struct diagnosis *diagnosis)
{
    bool is_nan = diagnosis->kind == KIND_NAN;
    text_append(text, "%s",
                !is_nan             ? "nothing had written "
                : diagnosis->launch ? "the kernel made NaNs from inputs that had none, in "
                                    : "there were NaNs in ");
    if (diagnosis->owner)
        say_part(text, diagnosis);
    text_append(text, ", and %s reached the host",
                is_nan || !diagnosis->launch ? "they" : "the NaNs that the kernel made of that");
}
