/* Renders the buffers among a guilty launch's arguments, and what last wrote each.
 *
 * A finding's `arguments` has an entry for each pointer, so a struct can have several, and several
 * can be for one buffer. */
#include "report/arguments.h"

#include "diagnose/diagnose.h"
#include "diagnose/signature.h"
#include "report/finding.h"
#include "report/names.h"
#include "report/prose.h"
#include "report/stack.h"
#include "report/tensor.h"

#include <stdlib.h>
#include <string.h>

static bool same_buffer(const json_t *one, const json_t *other)
{
    const char *address = field_text(one, "address");
    return address && field_is(other, "address", address) &&
           field_number(one, "size") == field_number(other, "size");
}

static bool same_argument(const json_t *one, const json_t *other)
{
    return field_number(one, "argument") == field_number(other, "argument");
}

/* The first entry for the same buffer as `pointer`, and in its argument if `beside`. */
static const json_t *first_mention(const json_t *arguments, const json_t *pointer, bool beside)
{
    size_t i;
    json_t *other;
    json_array_foreach (arguments, i, other) {
        if (same_buffer(pointer, other) && (!beside || same_argument(pointer, other)))
            return other;
    }
    return pointer;
}

/* The number of entries for the same buffer as `pointer`, and in its argument if `beside`. */
static size_t count_mentions(const json_t *arguments, const json_t *pointer, bool beside)
{
    size_t i, count = 0;
    json_t *other;
    json_array_foreach (arguments, i, other)
        count += same_buffer(pointer, other) && (!beside || same_argument(pointer, other));
    return count;
}

static struct pointee pointee_of(const json_t *finding, const json_t *pointer)
{
    return signature_pointee(field_or(field(finding, "kernel"), "mangled", ""),
                             (uint32_t)field_number(pointer, "argument"));
}

/* An output is expected to be unwritten. In a kernel that declares no const pointer, any buffer of
 * integers or of an unknown type may be an input that holds indices. */
static bool is_unwritten_input(const json_t *finding, const json_t *pointer)
{
    if (!field_true(pointer, "unwritten"))
        return false;
    struct pointee pointee = pointee_of(finding, pointer);
    bool may_be_input = pointee.is_index || !pointee.size;
    size_t i;
    json_t *other;
    json_array_foreach (field(finding, "arguments"), i, other)
        may_be_input &= !pointee_of(finding, other).is_const;
    return pointee.is_const || may_be_input;
}

static bool is_unordered(const json_t *use)
{
    const json_t *ordered = field(use, "ordered");
    return json_is_false(ordered);
}

/* With no owner for the address, every buffer is a lead. The owner and the origin have been
 * described already. */
static bool is_worth_listing(const json_t *finding, const json_t *pointer)
{
    const json_t *owner = field(finding, "allocation"), *use = field(pointer, "last_use");
    const json_t *possible = field(pointer, "possible_use");
    if (count_mentions(field(finding, "arguments"), pointer, false) > 1)
        return true;
    if (same_buffer(pointer, field(field(finding, "origin"), "allocation")))
        return false;
    const json_t *values = field(pointer, "values");
    if (same_buffer(pointer, owner))
        return is_unordered(use) || is_unordered(possible) || field_number(values, "outlier_count");
    return !owner || use || possible || values || field(pointer, "tensor") ||
           is_unwritten_input(finding, pointer);
}

static void print_use(FILE *out, const char *when, const json_t *use, bool colour)
{
    if (field_true(use, "wrote")) {
        words_line(out, "    %s written by %s", when, field_or(use, "api", "a copy"));
    } else {
        int room = WORDS_WIDTH - (int)(strlen("     passed to kernel ") + strlen(when));
        char *name = names_shorten(field_or(use, "kernel", "?"), room);
        words_line(out, "    %s passed to kernel %s", when, name);
        free(name);
    }
    stack_print(out, field(use, "stack"), colour);
    if (is_unordered(use))
        prose_line(out, "    in another stream; gpuguard saw no event or wait that orders the two");
}

static void print_values(FILE *out, const json_t *values)
{
    json_int_t size = field_number(values, "size");
    size_t i, column = prose_print(out, 0, "    now holds %lld-bit integers from %s to %s",
                                   size % 16 * 8, words_number(field_number(values, "min")).text,
                                   words_number(field_number(values, "max")).text);
    json_t *outlier;
    json_array_foreach (field(values, "outliers"), i, outlier)
        column = prose_print(out, column, "%s [%lld] = %s", i ? "," : ", apart from",
                             field_number(outlier, "offset") / (size > 0 ? size : 1),
                             words_number(field_number(outlier, "value")).text);
    if (field_number(values, "outlier_count") > (json_int_t)i)
        column =
            prose_print(out, column, " and %s more",
                        words_number(field_number(values, "outlier_count") - (json_int_t)i).text);
    if (field_number(values, "unwritten_count"))
        prose_print(out, column, "; %s never written",
                    words_count(field_number(values, "unwritten_count"), "was", "were").text);
    fputc('\n', out);
}

void arguments_print_buffer(FILE *out, size_t column, const json_t *finding, const json_t *pointer,
                            bool colour)
{
    json_int_t size = field_number(pointer, "size");
    prose_print(out, column, " %s %s-byte buffer at %s%s", diagnose_article((uint64_t)size),
                words_number(size).text, field_or(pointer, "address", "an unknown address"),
                field_is(pointer, "state", "live") ? "" : ", already freed");
    fputc('\n', out);
    const json_t *frame = finding_user_frame(field(pointer, "stack"));
    if (frame)
        stack_print_frame(out, frame);
    if (field(pointer, "tensor")) {
        char *tensor = tensor_describe(field(pointer, "tensor"));
        prose_line(out, "    is %s", tensor);
        free(tensor);
    }
    if (field(pointer, "values"))
        print_values(out, field(pointer, "values"));
    const json_t *possible = field(pointer, "possible_use");
    if (possible) {
        print_use(out, "perhaps", possible, colour);
        prose_line(out,
                   "    its address was in a struct there, and may be left over from other use");
    }
    if (field(pointer, "last_use"))
        print_use(out, possible ? "before that," : "last", field(pointer, "last_use"), colour);
    else if (is_unwritten_input(finding, pointer))
        prose_line(out, "    not written yet by a copy, a memset or a kernel that was passed it");
}

static void print_alias(FILE *out, size_t column, const json_t *pointer, const json_t *first)
{
    column =
        prose_print(out, column, " the same buffer as %sargument %lld",
                    field(first, "argument_offset") ? "in " : "", field_number(first, "argument"));
    json_int_t offset = field_number(pointer, "pointer_offset");
    if (offset != field_number(first, "pointer_offset"))
        prose_print(out, column, ", at its offset %s", words_number(offset).text);
    fputc('\n', out);
}

/* "at bytes 0, 8 and 24,": the fields of one struct that point into one buffer. */
static size_t print_fields(FILE *out, const json_t *arguments, const json_t *pointer)
{
    size_t i, left = count_mentions(arguments, pointer, true);
    size_t column = prose_print(out, 0, "    at byte%s %lld", left > 1 ? "s" : "",
                                field_number(pointer, "argument_offset"));
    json_t *other;
    json_array_foreach (arguments, i, other) {
        if (other != pointer && same_buffer(pointer, other) && same_argument(pointer, other))
            column = prose_print(out, column, "%s %lld", --left > 1 ? "," : " and",
                                 field_number(other, "argument_offset"));
    }
    return prose_print(out, column, ",");
}

void arguments_print(FILE *out, const json_t *finding, bool colour)
{
    const json_t *arguments = field(finding, "arguments");
    json_int_t open_struct = -1;
    size_t i, column;
    json_t *pointer;
    json_array_foreach (arguments, i, pointer) {
        json_int_t argument = field_number(pointer, "argument");
        if (first_mention(arguments, pointer, true) != pointer ||
            !is_worth_listing(finding, pointer))
            continue;
        if (field(pointer, "argument_offset")) {
            if (argument != open_struct)
                fprintf(out, "  argument %lld holds\n", argument);
            open_struct = argument;
            column = print_fields(out, arguments, pointer);
        } else {
            column = prose_print(out, 0, "  argument %lld is", argument);
        }
        const json_t *first = first_mention(arguments, pointer, false);
        if (first == pointer)
            arguments_print_buffer(out, column, finding, pointer, colour);
        else
            print_alias(out, column, pointer, first);
    }
}
