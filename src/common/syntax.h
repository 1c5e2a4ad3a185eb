/* Finds the scopes, template arguments and parameters in a demangled C++ name. Any text is safe. */
#pragma once

#include <stdbool.h>

/* A stretch of a string. `start` is NULL for one that is absent. */
struct slice {
    const char *start, *end;
};

/* What lies between two "::", as in `run<int, 4>(float*) const` or `array<char*, 2ul> const&`. */
struct syntax_part {
    struct slice word;       /* also `operator<`, `(anonymous namespace)` or `{lambda(int)#1}` */
    struct slice arguments;  /* inside the angle brackets */
    struct slice parameters; /* inside the parentheses */
    struct slice rest;       /* after the word and the arguments */
};

struct slice slice_of(const char *text);
int slice_length(struct slice slice);
bool slice_starts_with(struct slice slice, const char *prefix);
bool slice_starts_with_any(struct slice slice, const char *const *prefixes); /* NULL-ended */

/* Whether every bracket is closed. The results below mean little for text in which one is not. */
bool syntax_is_balanced(struct slice text);

/* Moves what comes before the first `separator` outside brackets from `list` to `item`, without the
 * spaces around it. Returns false when the list is used up. */
bool syntax_next(struct slice *list, const char *separator, struct slice *item);

/* What is inside the bracket that `text` begins with. */
struct slice syntax_inside(struct slice text);

/* Whether an identifier can have it. */
bool syntax_is_letter(char c);

struct syntax_part syntax_part(struct slice text);

/* The last part of a name, which has a function's own arguments and parameters. */
struct syntax_part syntax_last(const char *name);
