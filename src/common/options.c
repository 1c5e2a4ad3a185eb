/* Parses the options in options.def from flags and GPUGUARD_* variables. */
#include "common/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char blanks[] = " \t\r\n";

static bool only_blanks(const char *text)
{
    return text[strspn(text, blanks)] == '\0';
}

/* The position of `text` in a list like "a|b|c", or -1. */
static int index_in(const char *list, const char *text)
{
    text += strspn(text, blanks);
    for (int index = 0; *list; index++) {
        size_t length = strcspn(list, "|");
        if (strncasecmp(list, text, length) == 0 && only_blanks(text + length))
            return index;
        list += length + (list[length] == '|');
    }
    return -1;
}

/* Reads a decimal number and returns the text after it, or NULL. */
static const char *read_number(const char *text, uint64_t *number)
{
    text += strspn(text, blanks);
    if (!isdigit((unsigned char)*text))
        return NULL;
    char *rest;
    errno = 0;
    *number = strtoull(text, &rest, 10);
    return errno ? NULL : rest;
}

static bool read_whole(const char *text, uint64_t most, uint64_t *number)
{
    const char *rest = read_number(text, number);
    return rest && only_blanks(rest) && *number <= most;
}

#define PARSER(type)                                                                               \
    static const char *parse_##type(__attribute__((unused)) const struct option_info *option,      \
                                    const char *text, void *field)

PARSER(CHOICE)
{
    int index = index_in(option->values, text);
    if (index < 0)
        return option->values;
    *(int *)field = index;
    return NULL;
}

PARSER(CHECKS)
{
    static const unsigned bits[] = {CHECK_MEMORY, CHECK_INIT, CHECK_STREAMS, CHECK_RACES,
                                    CHECK_VIEWS,  CHECK_NAN,  CHECK_ALL};
    unsigned checks = 0;
    for (bool more = true; more; text++) {
        char name[32];
        size_t length = strcspn(text, ",");
        snprintf(name, sizeof name, "%.*s", (int)length, text);
        int index =
            length < sizeof name ? index_in("memory|init|streams|races|views|nan|all", name) : -1;
        if (index < 0)
            return "any of memory, init, streams, races, views and nan, with commas, or all";
        checks |= bits[index];
        text += length;
        more = *text != '\0';
    }
    *(unsigned *)field = checks;
    return NULL;
}

PARSER(SWITCH)
{
    int index = index_in("no|yes|0|1|off|on|false|true", text);
    if (index < 0)
        return "yes|no";
    *(bool *)field = index % 2;
    return NULL;
}

PARSER(COUNT)
{
    uint64_t number;
    if (!read_whole(text, UINT32_MAX, &number))
        return "a whole number below 2^32";
    *(uint64_t *)field = number;
    return NULL;
}

PARSER(ALIGNMENT)
{
    uint64_t number;
    if (!read_whole(text, 2 << 20, &number) || __builtin_popcountll(number) != 1)
        return "a power of two from 1 to 2097152";
    *(uint64_t *)field = number;
    return NULL;
}

PARSER(SIZE)
{
    uint64_t number = 0;
    const char *rest = read_number(text, &number);
    int unit = -1;
    if (rest)
        unit = only_blanks(rest) ? 0 : index_in("B|B|B|K|KB|KiB|M|MB|MiB|G|GB|GiB|T|TB|TiB", rest);
    int shift = unit / 3 * 10;
    if (unit < 0 || number > (UINT64_C(1) << 40) >> shift)
        return "a whole number of bytes up to 1T, such as 4096, 64K, 256M or 2G";
    *(uint64_t *)field = number << shift;
    return NULL;
}

PARSER(SIZE_OR_AUTO)
{
    if (index_in("auto", text) == 0)
        *(uint64_t *)field = OPTION_AUTOMATIC;
    else if (parse_SIZE(option, text, field))
        return "auto, or a whole number of bytes up to 1T, such as 4096, 64K, 256M or 2G";
    return NULL;
}

PARSER(EXIT_CODE)
{
    uint64_t number;
    if (!read_whole(text, 255, &number))
        return "a number from 0 to 255";
    *(int *)field = (int)number;
    return NULL;
}

/* Not strtod: the library parses this in the program's locale. */
PARSER(PERCENT)
{
    uint64_t whole = 0;
    const char *rest = read_number(text, &whole);
    double percent = (double)whole;
    if (rest && *rest == '.') {
        double place = 1;
        while (isdigit((unsigned char)*++rest))
            percent += (*rest - '0') * (place /= 10);
    }
    if (!rest || !only_blanks(rest + (*rest == '%')) || percent > 100)
        return "a percentage from 0 to 100";
    *(double *)field = percent;
    return NULL;
}

PARSER(TEXT)
{
    *(const char **)field = *text ? text : NULL;
    return NULL;
}

const struct option_info option_table[] = {
#define OPTION(field, flag, type, fallback, values, help)                                          \
    {flag, fallback, values, help, offsetof(struct options, field), parse_##type},
#include "common/options.def"
#undef OPTION
};
const size_t option_count = sizeof option_table / sizeof *option_table;

const struct option_info *options_find(const char *flag, size_t length)
{
    for (size_t i = 0; i < option_count; i++) {
        if (strlen(option_table[i].flag) == length && !memcmp(option_table[i].flag, flag, length))
            return &option_table[i];
    }
    return NULL;
}

void options_variable(const struct option_info *option, char name[OPTION_VARIABLE_SIZE])
{
    snprintf(name, OPTION_VARIABLE_SIZE, "GPUGUARD_%s", option->flag);
    for (char *c = name; *c; c++) {
        if (*c == '-')
            *c = '_';
        else if (*c >= 'a' && *c <= 'z')
            *c = (char)(*c - 'a' + 'A');
    }
}

bool options_from_environment(struct options *options, char error[OPTION_ERROR_SIZE])
{
    bool valid = true;
    for (size_t i = 0; i < option_count; i++) {
        const struct option_info *option = &option_table[i];
        void *field = (char *)options + option->offset;
        option->parse(option, option->fallback, field);

        char name[OPTION_VARIABLE_SIZE];
        options_variable(option, name);
        const char *text = getenv(name);
        const char *expected = text && *text ? option->parse(option, text, field) : NULL;
        if (expected && valid) {
            snprintf(error, OPTION_ERROR_SIZE, "bad value '%.200s' in %s: expected %s", text, name,
                     expected);
            valid = false;
        }
    }
    return valid;
}
