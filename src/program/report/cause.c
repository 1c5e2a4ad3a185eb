/* Renders what the explaining helper found. */
#include "report/cause.h"

#include "report/arguments.h"
#include "report/finding.h"
#include "report/prose.h"
#include "report/tensor.h"

#include <stdlib.h>

static void print_tensor(FILE *out, const json_t *finding, const json_t *tensor)
{
    char *whole = tensor_describe(tensor),
         *element = tensor_element(tensor, field(finding, "index"));
    if (!field(finding, "index"))
        prose_line(out, "  the buffer holds %s", whole);
    else if (field_is(finding, "kind", "out-of-bounds"))
        prose_line(out, "  %s is outside %s", element, whole);
    else
        prose_line(out, "  that place is %s, in %s", element, whole);
    free(whole);
    free(element);
}

static void print_view(FILE *out, const json_t *view)
{
    const json_t *neighbour = field(view, "neighbour");
    char *whole = tensor_describe_view(view);
    char *text = field(view, "index") ? tensor_element(view, field(view, "index")) : xstrdup("it");
    text_append(&text, " is outside %s", whole);
    if (neighbour) {
        char *place = tensor_element(neighbour, field(neighbour, "index"));
        text_append(&text, "; that place is %s", place);
        free(place);
    }
    prose_line(out, "  %s", text);
    free(whole);
    free(text);
}

/* "ids[3, 7] in" or "element 19 of", to free. */
static char *element_text(const json_t *origin)
{
    json_int_t size = field_number(origin, "size");
    if (!field(origin, "index"))
        return text_format("element %s of",
                           NUMBER(field_number(origin, "offset") / (size > 0 ? size : 1)));
    char *element =
        tensor_element(field(field(origin, "allocation"), "tensor"), field(origin, "index"));
    text_append(&element, " in");
    return element;
}

static void print_collision(FILE *out, const json_t *finding, const json_t *origin,
                            const char *argument)
{
    const char *indices = field_text(field(field(origin, "allocation"), "tensor"), "name");
    const char *target = field_text(field(field(finding, "allocation"), "tensor"), "name");
    json_int_t value = field_number(origin, "value");
    char *place = target ? text_format("%s[%lld]", target, value)
                         : text_format("row %lld of the buffer", value);
    prose_line(out, "  %s elements of %s are %lld, so their threads meet at %s (inferred)",
               NUMBER(field_number(origin, "count")), indices ?: argument, value, place);
    free(place);
}

static void print_origin(FILE *out, const json_t *finding, const json_t *origin)
{
    json_int_t value = field_number(origin, "value");
    char *argument = arguments_name(finding, field(origin, "allocation")),
         *element = element_text(origin);
    if (field_is(origin, "kind", "repeated"))
        print_collision(out, finding, origin, argument);
    else if (field_is(origin, "kind", "canary"))
        prose_line(out, "  the index is a canary, 0x%llx, so the real bug is a read outside %s",
                   (unsigned long long)value, argument);
    else if (field_true(origin, "unwritten"))
        prose_line(out, "  the %s came from memory that nothing had written: %s %s",
                   field_or(origin, "kind", "value"), element, argument);
    else if (field_is(origin, "kind", "pointer"))
        prose_line(out, "  the pointer 0x%llx is %s %s", (unsigned long long)value, element,
                   argument);
    else if (field_is(origin, "kind", "index"))
        prose_line(out, "  the index %s came from %s %s", NUMBER(value), element, argument);
    else
        prose_line(out, "  the error depends on the value %s of %s %s", NUMBER(value), element,
                   argument);
    free(argument);
    free(element);
}

void cause_print(FILE *out, const json_t *finding)
{
    const json_t *place = field(finding, "assertion_place");
    const json_t *tensor = field(field(finding, "allocation"), "tensor");
    if (field_text(finding, "assertion"))
        prose_line(out, "  run again on copies, it fails the assertion `%s`",
                   field_text(finding, "assertion"));
    if (field_text(place, "file"))
        words_line(out, "     %s:%lld", finding_short_path(field_text(place, "file")),
                   field_number(place, "line"));
    if (field(finding, "view"))
        print_view(out, field(finding, "view"));
    else if (tensor)
        print_tensor(out, finding, tensor);
    if (field(finding, "origin"))
        print_origin(out, finding, field(finding, "origin"));
}
