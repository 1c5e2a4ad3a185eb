/* Renders what a rerun showed, and the value that made the bad address. */
#include "report/cause.h"

#include "report/arguments.h"
#include "report/finding.h"
#include "report/prose.h"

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
    size_t column = field_is(origin, "kind", "pointer")
                        ? prose_print(out, 0, "  the pointer 0x%llx", (unsigned long long)value)
                        : prose_print(out, 0, "  the %s %s", field_or(origin, "kind", "value"),
                                      words_number(value).text);
    return prose_print(out, column, " %s element %s of",
                       field_true(origin, "tested") ? "came from" : "is",
                       words_number(field_number(origin, "offset") / (size > 0 ? size : 1)).text);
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
