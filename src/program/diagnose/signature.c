/* Reads pointer types out of a demangled parameter list. */
#include "diagnose/signature.h"

#include "common/syntax.h"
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
    {"uint", 4},      {"ulong", 8},         {"ulonglong", 8}, {"unsigned", 4},      {"size_t", 8},
    {"int32_t", 4},   {"uint32_t", 4},      {"int64_t", 8},   {"uint64_t", 8},
};

static bool strip_suffix(char *text, const char *suffix)
{
    bool found = text_ends_with(text, suffix);
    if (found)
        text[strlen(text) - strlen(suffix)] = '\0';
    return found;
}

char *signature_type(const char *mangled, uint32_t parameter)
{
    char *name = text_demangle(mangled), *type = NULL;
    struct slice list = syntax_last(name).parameters, item;
    for (uint32_t i = 0; !type && syntax_next(&list, ",", &item); i++)
        type = i == parameter ? xstrndup(item.start, slice_length(item)) : NULL;
    free(name);
    return type;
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

struct scalar signature_scalar(const char *type)
{
    static const char *const reals[] = {"float", "double", NULL};
    static const char *const naturals[] = {"u", "size_t", "bool", NULL};
    static const char *const integers[] = {"int", "long", "short", "char", "signed", NULL};
    if (strchr(type, '*') && !strpbrk(type, "<("))
        return (struct scalar){sizeof(void *), SCALAR_POINTER};
    if (strncmp(type, "const ", strlen("const ")) == 0)
        type += strlen("const ");
    bool is_vector = *type && strchr("1234", type[strlen(type) - 1]);
    uint32_t size = is_vector ? 0 : type_size(type);
    if (text_starts_with_any(type, reals))
        return (struct scalar){size, SCALAR_REAL};
    if (text_starts_with_any(type, naturals))
        return (struct scalar){size, SCALAR_UNSIGNED};
    return (struct scalar){text_starts_with_any(type, integers) ? size : 0, SCALAR_SIGNED};
}

struct pointee signature_pointee(const char *mangled, uint32_t parameter)
{
    static const char *const integers[] = {"int", "long", "unsigned int", "unsigned long", NULL};
    static const char *const arrays[] = {"std::array<char*,", "at::detail::Array<char*,", NULL};
    struct pointee pointee = {0};
    char *type = signature_type(mangled, parameter);
    pointee.is_array = type && text_starts_with_any(type, arrays);
    if (type && strip_suffix(type, "*")) {
        strip_suffix(type, " volatile");
        pointee.is_const = strip_suffix(type, " const");
        pointee.size = strip_suffix(type, "*") ? sizeof(void *) : type_size(type);
        pointee.is_index = pointee.size && text_starts_with_any(type, integers);
    }
    free(type);
    return pointee;
}
