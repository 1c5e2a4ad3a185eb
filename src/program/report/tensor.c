/* Puts a framework's tensor into words. */
#include "report/tensor.h"

#include "diagnose/text.h"
#include "report/finding.h"

/* Numbers are as Python prints them, with no thousands separators. */
static void append_list(char **text, const json_t *numbers)
{
    size_t i;
    json_t *number;
    json_array_foreach (numbers, i, number)
        text_append(text, "%s%lld", i ? ", " : "", json_integer_value(number));
}

static void append_tuple(char **text, const json_t *numbers)
{
    text_append(text, "(");
    append_list(text, numbers);
    text_append(text, "%s)", json_array_size(numbers) == 1 ? "," : "");
}

static char *describe(const json_t *tensor, const char *noun)
{
    const char *dtype = field_or(tensor, "dtype", "unknown");
    char *text = NULL;
    text_append(&text, "%s, %s %s %s of shape ", field_or(tensor, "name", "?"),
                *dtype == 'i' ? "an" : "a", dtype, noun);
    append_tuple(&text, field(tensor, "shape"));
    return text;
}

char *tensor_describe(const json_t *tensor)
{
    return describe(tensor, "tensor");
}

char *tensor_describe_view(const json_t *view)
{
    char *text = describe(view, "view");
    text_append(&text, " and strides ");
    append_tuple(&text, field(view, "strides"));
    return text;
}

char *tensor_element(const json_t *tensor, const json_t *index)
{
    char *text = NULL;
    text_append(&text, "%s[", field_or(tensor, "name", "?"));
    append_list(&text, index);
    text_append(&text, "]");
    return text;
}
