/* Strings and small JSON values, as findings hold them. Running out of memory ends the program. */
#pragma once

#include "diagnose/diagnose.h"
#include "diagnose/field.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/libiberty.h>
#include <sys/stat.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

struct text_number {
    char text[80];
};

/* With thousands separators, and then the noun unless that is NULL: "1,042 launches". The result
 * lives until the end of the full expression. */
struct text_number text_number(__int128 number, const char *one, const char *many);
#define COUNT(number, one, many) (text_number(number, one, many).text)
#define NUMBER(number) COUNT(number, NULL, NULL)
#define BYTES(number) COUNT(number, "byte", "bytes")

/* A string to free. libiberty's xasprintf loses its place after a %zu. */
__attribute__((format(printf, 1, 2))) char *text_format(const char *format, ...);

/* Appends to a string made by this call, or to NULL. The caller frees it. */
void text_append_taken(char **text, char *tail);
#define text_append(text, ...) text_append_taken(text, text_format(__VA_ARGS__))

/* Adds a string to a JSON array. */
void text_add_taken(json_t *array, char *text);
#define text_add(array, ...) text_add_taken(array, text_format(__VA_ARGS__))

/* Writes `problem` and returns false. */
bool text_fail_taken(char problem[DIAGNOSE_PROBLEM_SIZE], char *text);
#define text_fail(problem, ...) text_fail_taken(problem, text_format(__VA_ARGS__))

/* A string to free: the demangled name without its return type, or else a copy. */
char *text_demangle(const char *name);

/* These take a NULL-ended list, and are false for a NULL `text`. */
bool text_starts_with_any(const char *text, const char *const *prefixes);
bool text_holds_any(const char *text, const char *const *parts);

bool text_ends_with(const char *text, const char *suffix);

/* Each is JSON null when the value is not `known`, or is NULL or empty. */
json_t *text_json_name(const char *mangled);
json_t *text_json_filled(const char *text);
json_t *text_json_access(unsigned access); /* an incident_access */
json_t *text_json_integer(bool known, int64_t value);
json_t *text_json_address(bool known, uint64_t address);
json_t *text_json_triple(bool known, const uint32_t values[3]);

/* Opens a regular file for reading, and never waits as a FIFO would. Returns -1 on failure. */
int text_open_file(const char *path, struct stat *status, char problem[DIAGNOSE_PROBLEM_SIZE]);

/* The names in a directory that end with `suffix`; NULL, with errno set, if it cannot be read. */
json_t *text_list_files(const char *directory, const char *suffix);

/* To free; NULL if it cannot be read, or `path` is NULL. */
char *text_read_source(const char *path);

/* Line `number` of a source file, or JSON null. */
json_t *text_json_source_line(const char *path, int64_t number);
