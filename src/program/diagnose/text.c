/* Strings and small JSON values, as findings hold them. */
#include "diagnose/text.h"
#include "common/parcel.h"
#include "common/syntax.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MANGLED_LIMIT = 8192, SOURCE_FILE_LIMIT = 64 << 20, SOURCE_LINE_LIMIT = 240 };

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Returns the length of the UTF-8 character at `text`, or 0 if there is none. */
static size_t character_length(const char *text)
{
    unsigned char first = text[0];
    if (first < 0x80)
        return 1;
    size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    json_t *checked = strnlen(text, length) == length ? json_stringn(text, length) : NULL;
    length = checked ? length : 0;
    json_decref(checked);
    return length;
}

/* Eight, eleven and eighteen take "an". */
const char *diagnose_article(uint64_t number)
{
    while (number >= 1000)
        number /= 1000;
    bool vowel =
        number == 8 || number == 11 || number == 18 || number / 10 == 8 || number / 100 == 8;
    return vowel ? "an" : "a";
}

json_t *diagnose_text(const char *text)
{
    if (!text)
        return json_null();
    json_t *string = json_string(text);
    if (string)
        return string;

    char *clean = xmalloc(3 * strlen(text) + 1), *end = clean;
    while (*text) {
        size_t length = character_length(text);
        end = length ? mempcpy(end, text, length) : stpcpy(end, "\xef\xbf\xbd");
        text += length ? length : 1;
    }
    string = json_stringn(clean, end - clean);
    free(clean);
    return string;
}

struct text_number text_number(__int128 number, const char *one, const char *many)
{
    char plain[24];
    int length =
        snprintf(plain, sizeof plain, "%" PRIu64, (uint64_t)(number < 0 ? -number : number));
    struct text_number grouped = {"-"};
    char *next = grouped.text + (number < 0);
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = plain[i];
    }
    if (one)
        snprintf(next, grouped.text + sizeof grouped.text - next, " %s", number == 1 ? one : many);
    return grouped;
}

char *text_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        xmalloc_failed(0);
    va_end(arguments);
    return text;
}

void text_append_taken(char **text, char *tail)
{
    *text = reconcat(*text, *text ? *text : "", tail, NULL);
    free(tail);
}

void text_add_taken(json_t *array, char *text)
{
    json_array_append_new(array, diagnose_text(text));
    free(text);
}

bool text_fail_taken(char problem[DIAGNOSE_PROBLEM_SIZE], char *text)
{
    snprintf(problem, DIAGNOSE_PROBLEM_SIZE, "%s", text);
    free(text);
    return false;
}

/* The demangler's own limit refuses names of over 1 KiB, which template libraries often have. */
char *text_demangle(const char *name)
{
    int options = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT;
    char *plain = strlen(name) <= MANGLED_LIMIT ? cplus_demangle_v3(name, options) : NULL;
    if (!plain)
        return xstrdup(name);

    /* nvcc puts static device functions in a namespace named after the file. */
    static const char *const generated[] = {"_INTERNAL_", NULL};
    const char *rest = text_starts_with_any(plain, generated) ? strstr(plain, "::") : NULL;
    return rest ? memmove(plain, rest + 2, strlen(rest + 2) + 1) : plain;
}

bool text_starts_with_any(const char *text, const char *const *prefixes)
{
    return text && slice_starts_with_any(slice_of(text), prefixes);
}

bool text_holds_any(const char *text, const char *const *parts)
{
    for (; text && *parts; parts++)
        if (strstr(text, *parts))
            return true;
    return false;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

json_t *text_json_name(const char *mangled)
{
    if (!mangled)
        return json_null();
    char *plain = text_demangle(mangled);
    json_t *name = text_json_filled(plain);
    free(plain);
    return name;
}

json_t *text_json_filled(const char *text)
{
    return diagnose_text(text && *text ? text : NULL);
}

json_t *text_json_access(unsigned access)
{
    static const char *const names[] = {NULL, "read", "write"};
    return diagnose_text(names[access % COUNT_OF(names)]);
}

json_t *text_json_integer(bool known, int64_t value)
{
    return known ? json_integer(value) : json_null();
}

json_t *text_json_address(bool known, uint64_t address)
{
    return known ? json_sprintf("0x%" PRIx64, address) : json_null();
}

json_t *text_json_triple(bool known, const uint32_t values[3])
{
    if (!known)
        return json_null();
    return json_pack("[III]", (json_int_t)values[0], (json_int_t)values[1], (json_int_t)values[2]);
}

int text_open_file(const char *path, struct stat *status, char problem[DIAGNOSE_PROBLEM_SIZE])
{
    int file = -1;
    if (stat(path, status) == 0 && !S_ISREG(status->st_mode))
        text_fail(problem, "not a regular file");
    else if ((file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
        text_fail(problem, "%s", strerror(errno));
    return file;
}

json_t *text_list_files(const char *directory, const char *suffix)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return NULL;
    json_t *names = json_array();
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (*entry->d_name != '.' && text_ends_with(entry->d_name, suffix))
            json_array_append_new(names, json_string_nocheck(entry->d_name));
    }
    closedir(listing);
    return names;
}

static json_t *tidy_line(char *line)
{
    if (!strncmp(line, "\xef\xbb\xbf", 3))
        line += 3;
    size_t length = strnlen(line, SOURCE_LINE_LIMIT);
    while (length && continues_character(line[length]))
        length--;
    while (length && isspace((unsigned char)line[length - 1]))
        length--;
    line[length] = '\0';
    return diagnose_text(line);
}

char *text_read_source(const char *path)
{
    char problem[DIAGNOSE_PROBLEM_SIZE];
    int file = path ? text_open_file(path, &(struct stat){0}, problem) : -1;
    return parcel_open(file, SOURCE_FILE_LIMIT, &(size_t){0});
}

json_t *text_json_source_line(const char *path, int64_t number)
{
    char *source = number > 0 ? text_read_source(path) : NULL, *rest = source, *line = NULL;
    for (; number > 0 && rest && *rest; number--)
        line = strsep(&rest, "\n");
    json_t *text = line && !number ? tidy_line(line) : json_null();
    free(source);
    return text;
}
