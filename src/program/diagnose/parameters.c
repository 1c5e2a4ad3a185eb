/* The guilty launch's parameters by name and by value, as far as anything tells them. */
#include "common/syntax.h"
#include "diagnose/diagnosis.h"
#include "diagnose/signature.h"
#include "diagnose/stacks.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CALLERS_SEARCHED = 3 }; /* a launch often goes through a wrapper or two */

static void blank_comments(char *text)
{
    for (char *at = text; (at = strchr(at, '/')); at++) {
        char *closing = at[1] == '*' ? strstr(at + 2, "*/") : NULL;
        char *end = closing ? closing + 2 : at[1] == '/' ? strchrnul(at, '\n') : at;
        memset(at, ' ', end - at);
    }
}

/* Splits `const float *in = NULL` into a type and a name. */
static json_t *read_declaration(struct slice text)
{
    struct slice declaration = text;
    syntax_next(&text, "=", &declaration);
    const char *name = declaration.end;
    while (name > declaration.start && syntax_is_letter(name[-1]))
        name--;
    if (name == declaration.start || name == declaration.end)
        return json_object();
    struct slice type = {declaration.start, name};
    while (isspace((unsigned char)type.end[-1]))
        type.end--;
    return json_pack("{ss% ss%}", "name", name, (size_t)(declaration.end - name), "type",
                     type.start, (size_t)slice_length(type))
               ?: json_object();
}

/* Appends the parameter list of each definition in a source file of a kernel with this name. */
static void read_definitions(json_t *lists, const char *path, struct slice name)
{
    char *text = slice_length(name) ? text_read_source(path) : NULL;
    if (!text)
        return;
    blank_comments(text);
    for (char *at = text; (at = strpbrk(at, "\t\r\n"));)
        *at = ' ';
    for (char *at = text; (at = strstr(at, "__global__")); at++) {
        const char *end = at + strcspn(at, "{;"), *word = at;
        while (*end == '{' &&
               (word = memmem(word + 1, end - word - 1, name.start, slice_length(name)))) {
            const char *after = word + slice_length(name);
            after += strspn(after, " ");
            if (syntax_is_letter(word[-1]) || *after != '(')
                continue;
            json_t *list = json_array();
            for (struct slice all = syntax_inside((struct slice){after, end}), each;
                 syntax_next(&all, ",", &each);)
                json_array_append_new(list, read_declaration(each));
            json_array_append_new(lists, list);
        }
    }
    free(text);
}

static bool fits(const struct launch *launch, const json_t *list)
{
    bool fitting = json_array_size(list) == launch->parameter_count;
    for (uint32_t i = 0; fitting && i < launch->parameter_count; i++) {
        struct scalar scalar = signature_scalar(field_or(json_array_get(list, i), "type", ""));
        fitting = scalar.size <= 1 || scalar.size == incident_parameter(launch, i).size;
    }
    return fitting;
}

/* A kernel can have overloads, or be compiled in several forms. NULL unless the launch tells which.
 */
static json_t *only_fit(const struct launch *launch, const json_t *lists)
{
    json_t *found = NULL, *list;
    size_t i;
    json_array_foreach (lists, i, list) {
        if (!fits(launch, list))
            continue;
        if (found && !json_equal(found, list))
            return NULL;
        found = list;
    }
    return json_incref(found);
}

/* Without line info, the kernel may still be in the file that launches it. */
static json_t *from_source(const struct diagnosis *diagnosis)
{
    const struct launch *launch = diagnosis->launch;
    const json_t *site = diagnosis->site.stack;
    json_t *caller = stacks_of_launch(diagnosis->diagnoser, diagnosis->incident, launch),
           *lists = json_array();
    const char *path = field_text(json_array_get(site, json_array_size(site) - 1), "file");
    char *name = text_demangle(launch->name);
    struct slice word = syntax_last(name).word;
    read_definitions(lists, path, word);
    for (size_t i = 0; !path && i < CALLERS_SEARCHED && !json_array_size(lists); i++)
        read_definitions(lists, field_text(json_array_get(caller, i), "file"), word);
    json_t *list = only_fit(launch, lists);
    free(name);
    json_decref(lists);
    json_decref(caller);
    return list;
}

static json_t *value_json(const char *type, const unsigned char *bytes, size_t size)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } value = {0};
    struct scalar scalar = signature_scalar(type ?: "");
    if (!scalar.size || !size || size > sizeof value)
        return json_null();
    memcpy(&value, bytes, size);
    unsigned unused = 8 * (sizeof value - size);
    double real = size == sizeof value.narrow ? value.narrow : value.wide;
    switch (scalar.form) {
    case SCALAR_POINTER:
        return text_json_address(true, value.bits);
    case SCALAR_REAL:
        return isfinite(real) ? json_real(real) : json_sprintf("%g", real);
    case SCALAR_SIGNED:
        return json_integer((int64_t)(value.bits << unused) >> unused);
    default:
        return value.bits > INT64_MAX ? text_json_address(true, value.bits)
                                      : json_integer((json_int_t)value.bits);
    }
}

json_t *parameters_json(const struct diagnosis *diagnosis)
{
    const struct launch *launch = diagnosis->launch;
    json_t *declared =
        only_fit(launch, field(diagnosis->explanation, "signatures")) ?: from_source(diagnosis);
    if (!declared && fits(launch, diagnosis->site.parameters))
        declared = json_incref(diagnosis->site.parameters);
    json_t *list = json_array();
    for (uint32_t i = 0; i < launch->parameter_count && i < PARAMETER_LIMIT; i++) {
        const json_t *entry = json_array_get(declared, i);
        struct record_parameter place = incident_parameter(launch, i);
        char *compiled = signature_type(launch->name, i);
        const char *type = compiled ?: field_text(entry, "type");
        json_array_append_new(
            list,
            json_pack("{sO? so so}", "name", field(entry, "name"), "type", diagnose_text(type),
                      "value", value_json(type, launch->bytes + place.offset, place.size)));
        free(compiled);
    }
    json_decref(declared);
    return list;
}
