/* Finds the scopes, template arguments and parameters in a demangled C++ name. */
#include "common/syntax.h"

#include <ctype.h>
#include <string.h>

struct slice slice_of(const char *text)
{
    return (struct slice){text, text + strlen(text)};
}

int slice_length(struct slice slice)
{
    return (int)(slice.end - slice.start);
}

bool slice_starts_with(struct slice slice, const char *prefix)
{
    size_t length = strlen(prefix);
    return (size_t)slice_length(slice) >= length && memcmp(slice.start, prefix, length) == 0;
}

bool slice_starts_with_any(struct slice slice, const char *const *prefixes)
{
    while (*prefixes && !slice_starts_with(slice, *prefixes))
        prefixes++;
    return *prefixes;
}

bool syntax_is_letter(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* An identifier or one character. The symbol after `operator` belongs to it, and is no bracket. */
static const char *skip_token(const char *at, const char *end)
{
    static const char *const symbols[] = {"<=>", "<<=", ">>=", "->*", "()", "[]", "<<",
                                          ">>",  "<=",  ">=",  "->",  "<",  ">",  ","};
    if (!syntax_is_letter(*at))
        return at + 1;
    struct slice word = {at, at};
    while (word.end < end && syntax_is_letter(*word.end))
        word.end++;
    if (slice_length(word) != sizeof "operator" - 1 || !slice_starts_with(word, "operator"))
        return word.end;
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++)
        if (slice_starts_with((struct slice){word.end, end}, symbols[i]))
            return word.end + strlen(symbols[i]);
    return word.end;
}

/* Skips a token, or a bracket with all that it holds. Returns NULL if the brackets do not pair.
 * Inside other brackets, < and > may be comparisons, so they are not counted there. */
static const char *try_skip(const char *at, const char *end)
{
    long angles = 0, others = 0;
    do {
        if (*at == '(' || *at == '[' || *at == '{')
            others++;
        else if (*at == ')' || *at == ']' || *at == '}')
            others--;
        else if (!others)
            angles += (*at == '<') - (*at == '>');
        at = skip_token(at, end);
    } while (at < end && angles >= 0 && others >= 0 && (angles || others));
    return angles || others ? NULL : at;
}

static const char *skip(const char *at, const char *end)
{
    const char *next = try_skip(at, end);
    return next ? next : end;
}

bool syntax_is_balanced(struct slice text)
{
    const char *at = text.start;
    while (at && at < text.end)
        at = try_skip(at, text.end);
    return at;
}

bool syntax_next(struct slice *list, const char *separator, struct slice *item)
{
    if (list->start == list->end)
        return false;
    const char *at = list->start;
    while (at < list->end && !slice_starts_with((struct slice){at, list->end}, separator))
        at = skip(at, list->end);
    *item = (struct slice){list->start, at};
    list->start = at < list->end ? at + strlen(separator) : at;
    while (item->start < item->end && *item->start == ' ')
        item->start++;
    while (item->start < item->end && item->end[-1] == ' ')
        item->end--;
    return true;
}

struct slice syntax_inside(struct slice text)
{
    const char *after = try_skip(text.start, text.end);
    return (struct slice){text.start + 1, after ? after - 1 : text.end};
}

/* After a space, a parenthesis belongs to a type, as in `void (*)(int)`, or to prose. */
static bool ends_word(const char *at)
{
    return *at == '<' || *at == '[' || (*at == '(' && at[-1] != ' ');
}

struct syntax_part syntax_part(struct slice text)
{
    const char *at = text.start;
    while (at < text.end && (at == text.start || !ends_word(at)))
        at = skip(at, text.end);
    struct syntax_part part = {.word = {text.start, at}};
    while (slice_starts_with((struct slice){at, text.end}, "[abi:"))
        at = skip(at, text.end);
    const char *after = at < text.end && *at == '<' ? try_skip(at, text.end) : NULL;
    if (after) {
        part.arguments = (struct slice){at + 1, after - 1};
        at = after;
    }
    part.rest = (struct slice){at, text.end};
    if (slice_starts_with(part.rest, "("))
        part.parameters = syntax_inside(part.rest);
    return part;
}

struct syntax_part syntax_last(const char *name)
{
    struct slice parts = slice_of(name), last = parts;
    while (syntax_next(&parts, "::", &last))
        continue;
    return syntax_part(last);
}
