/* Reads, matches and generates suppressions. docs/suppressions.md gives the format. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

enum { SUPPRESSIONS_SIZE_LIMIT = 16 << 20 };

/* Returns an array of entries, each with a name, file, line, rules and a count of matches. On a
 * failure it returns NULL, and `*error` is a message to free that names the file and the line. */
json_t *suppressions_read(const char *path, char **error);

/* Appends the built-in entries, which have no file and a negative line. `entries` may be NULL. */
json_t *suppressions_add_defaults(json_t *entries);

/* Whether it is the user's own, and has covered nothing. */
bool suppressions_is_unused(const json_t *entry);

/* The first entry that covers the finding, or NULL. `entries` may be NULL. */
json_t *suppressions_match(const json_t *entries, const json_t *finding);

/* Prints an entry that covers the finding. */
void suppressions_generate(FILE *out, const json_t *finding);
