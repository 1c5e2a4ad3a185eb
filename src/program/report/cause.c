/* Renders what the explaining helper found. */
#include "report/cause.h"

#include "report/arguments.h"
#include "report/finding.h"
#include "report/prose.h"
#include "report/tensor.h"

#include <stdlib.h>

void cause_print_subject(FILE *out, const json_t *finding)
{
    const json_t *place = field(finding, "assertion_place");
    if (field_text(finding, "assertion"))
        prose_line(out, "  run again on copies, it fails the assertion `%s`",
                   field_text(finding, "assertion"));
    if (field_text(place, "file"))
        words_line(out, "     %s:%lld", finding_short_path(field_text(place, "file")),
                   field_number(place, "line"));

    const json_t *tensor = field(field(finding, "allocation"), "tensor");
    if (!tensor)
        return;
    char *whole = tensor_describe(tensor),
         *element = tensor_element(tensor, field(finding, "index"));
    if (field(finding, "index") && field_is(finding, "kind", "out-of-bounds"))
        prose_line(out, "  %s is outside %s", element, whole);
    else
        prose_line(out, "  the buffer holds %s", whole);
    free(whole);
    free(element);
}

static void print_rerun(FILE *out, const json_t *finding, const json_t *rerun)
{
    size_t column = prose_print(out, 0, "    found by running the launch again on copies");
    if (!field_is(finding, "kind", field_or(rerun, "kind", "")))
        column = prose_print(out, column, ", as %s", field_or(rerun, "kind", "an error"));
    if (field(rerun, "offset"))
        prose_print(out, column, ": %s at offset %s",
                    words_count(field_number(rerun, "size"), "byte", "bytes").text,
                    words_number(field_number(rerun, "offset")).text);
    fputc('\n', out);
}

/* "the index 600 came from element 19 of" */
static size_t print_value(FILE *out, const json_t *origin)
{
    json_int_t value = field_number(origin, "value"), size = field_number(origin, "size");
    if (field_is(origin, "kind", "canary"))
        return prose_print(out, 0,
                           "  the index is a canary, 0x%llx, so the real bug is a read outside",
                           (unsigned long long)value);
    size_t column;
    if (field_true(origin, "unwritten"))
        column = prose_print(out, 0, "  the %s came from memory that nothing had written:",
                             field_or(origin, "kind", "value"));
    else if (field_is(origin, "kind", "pointer"))
        column = prose_print(out, 0, "  the pointer 0x%llx is", (unsigned long long)value);
    else if (field_is(origin, "kind", "index"))
        column = prose_print(out, 0, "  the index %s came from", words_number(value).text);
    else
        column =
            prose_print(out, 0, "  the error depends on the value %s of", words_number(value).text);
    if (!field(origin, "index"))
        return prose_print(
            out, column, " element %s of",
            words_number(field_number(origin, "offset") / (size > 0 ? size : 1)).text);
    char *element =
        tensor_element(field(field(origin, "allocation"), "tensor"), field(origin, "index"));
    column = prose_print(out, column, " %s in", element);
    free(element);
    return column;
}

static void print_origin(FILE *out, const json_t *finding, const json_t *origin, bool colour)
{
    const json_t *buffer = field(origin, "allocation");
    size_t column = print_value(out, origin);
    column = prose_print(out, column, " %sargument %lld,",
                         field(buffer, "argument_offset") ? "a buffer in " : "",
                         field_number(buffer, "argument"));
    arguments_print_buffer(out, column, finding, buffer, colour);
}

void cause_print(FILE *out, const json_t *finding, bool colour)
{
    if (field(finding, "rerun"))
        print_rerun(out, finding, field(finding, "rerun"));
    if (field(finding, "origin"))
        print_origin(out, finding, field(finding, "origin"), colour);
}
