/* Finds the functor among template arguments. A name does not say which classes can be called, so
 * this goes by how libraries name the ones that cannot. A wrong guess only costs readability. */
#include "report/functor.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* In either case. */
static bool holds_any(struct slice text, const char *const *words)
{
    for (; *words; words++) {
        int length = (int)strlen(*words);
        for (int i = 0; i + length <= slice_length(text); i++)
            if (strncasecmp(text.start + i, *words, length) == 0)
                return true;
    }
    return false;
}

/* Their functors often wrap the one that matters. A user's functor is taken as it is. */
static bool is_from_library(struct slice type)
{
    static const char *const libraries[] = {
        "at::",  "at_cuda_detail::", "c10::",    "cub::",  "thrust::", "cuda::",
        "std::", "cutlass::",        "Kokkos::", "cute::", "__nv_",    NULL};
    return slice_starts_with_any(type, libraries);
}

/* A literal, or a type of the language or of CUDA, such as `unsigned long const*` or `float4`. */
static bool is_built_in(struct slice word)
{
    static const char *const names[] = {"true",   "false",    "void",  "bool",   "char",
                                        "short",  "int",      "long",  "float",  "double",
                                        "signed", "unsigned", "uchar", "ushort", "uint",
                                        "ulong",  "__half",   "dim",   NULL};
    if (!slice_length(word) || isdigit((unsigned char)*word.start) || strchr("-(!", *word.start))
        return true;
    for (const char *const *name = names; *name; name++) {
        if (!slice_starts_with(word, *name))
            continue;
        const char *after = word.start + strlen(*name);
        if (after == word.end || (!isalpha((unsigned char)*after) && *after != '_'))
            return true;
    }
    return false;
}

static bool may_be_functor(struct slice type)
{
    static const char *const functors[] = {"functor", NULL};
    static const char *const anybodys_data[] = {"traits",   "policy",     "params", "config",
                                                "iterator", "calculator", NULL};
    static const char *const library_data[] = {
        "array", "tuple",   "pair",    "vector",   "ptr",    "pointer",  "type",     "half",
        "float", "fp8",     "complex", "constant", "tag",    "identity", "metadata", "info",
        "state", "wrapper", "cast",    "shape",    "layout", NULL};
    struct slice parts = type, text, word = type;
    while (syntax_next(&parts, "::", &text)) {
        if (slice_starts_with(text, "{lambda"))
            return true;
        word = syntax_part(text).word;
    }
    if (holds_any(word, functors))
        return true;
    return !is_built_in(word) && !holds_any(word, anybodys_data) &&
           !(is_from_library(type) && holds_any(word, library_data));
}

static struct slice search(struct slice type, int depth);

static struct slice search_arguments(struct slice name, int depth)
{
    struct slice text, argument, found = {0};
    while (depth && !found.start && syntax_next(&name, "::", &text)) {
        struct slice arguments = syntax_part(text).arguments;
        while (!found.start && syntax_next(&arguments, ",", &argument))
            found = search(argument, depth - 1);
    }
    return found;
}

static struct slice search(struct slice type, int depth)
{
    struct slice inner = {0};
    if (is_from_library(type))
        inner = search_arguments(type, depth);
    return inner.start || !may_be_functor(type) ? inner : type;
}

struct slice functor_in(struct slice type)
{
    return search(type, FUNCTOR_DEPTH_LIMIT - 1);
}

struct slice functor_among_arguments(struct slice name)
{
    return search_arguments(name, FUNCTOR_DEPTH_LIMIT);
}
