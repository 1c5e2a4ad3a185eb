/* Reads pointer types out of a demangled parameter list. */
#include "diagnose/signature.h"

#include "diagnose/text.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    uint32_t size;
} types[] = {
    {"bool", 1},      {"char", 1},          {"short", 2},     {"int", 4},           {"long", 8},
    {"long long", 8}, {"longlong", 8},      {"float", 4},     {"double", 8},        {"__half", 2},
    {"c10::Half", 2}, {"c10::BFloat16", 2}, {"uchar", 1},     {"__nv_bfloat16", 2}, {"ushort", 2},
    {"uint", 4},      {"ulong", 8},         {"ulonglong", 8},
};

static bool strip_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    if (length < suffix_length || strcmp(text + length - suffix_length, suffix) != 0)
        return false;
    text[length - suffix_length] = '\0';
    return true;
}

/* Cuts one parameter out of `name`, whose last parentheses hold the list. May return NULL. */
static char *cut_parameter(char *name, uint32_t wanted)
{
    size_t length = strlen(name);
    if (!length || name[length - 1] != ')')
        return NULL;
    char *at = name + length - 1;
    for (int depth = 1; depth && at > name;) {
        at--;
        depth += (*at == ')') - (*at == '(');
    }

    char *start = ++at;
    for (int depth = 0; *at; at++) {
        if (depth == 0 && (*at == ',' || *at == ')')) {
            if (wanted-- == 0) {
                *at = '\0';
                return start + strspn(start, " ");
            }
            start = at + 1;
        }
        depth += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
    }
    return NULL;
}

/* CUDA's vector types are a scalar's name and a count, as in float3. */
static uint32_t type_size(const char *type)
{
    static const char *const signs[] = {"unsigned ", "signed ", NULL};
    if (text_starts_with_any(type, signs))
        type = strchr(type, ' ') + 1;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        size_t length = strlen(types[i].name);
        if (strncmp(type, types[i].name, length) != 0)
            continue;
        if (!type[length])
            return types[i].size;
        if (type[length] >= '1' && type[length] <= '4' && !type[length + 1])
            return types[i].size * (type[length] - '0');
    }
    return 0;
}

struct pointee signature_pointee(const char *mangled, uint32_t parameter)
{
    static const char *const integers[] = {"int", "long", "unsigned int", "unsigned long", NULL};
    static const char *const arrays[] = {"std::array<char*,", "at::detail::Array<char*,", NULL};
    struct pointee pointee = {0};
    char *name = text_demangle(mangled), *type = cut_parameter(name, parameter);
    pointee.is_array = type && text_starts_with_any(type, arrays);
    if (type && strip_suffix(type, "*")) {
        strip_suffix(type, " volatile");
        pointee.is_const = strip_suffix(type, " const");
        pointee.size = strip_suffix(type, "*") ? sizeof(void *) : type_size(type);
        pointee.is_index = pointee.size && text_starts_with_any(type, integers);
    }
    free(name);
    return pointee;
}
