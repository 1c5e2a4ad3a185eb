/* Parses the options in options.def from flags and GPUGUARD_* variables. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MODE_SYNC, MODE_FAST };
enum { REWRITE_AUTO, REWRITE_ON, REWRITE_OFF };
enum { WATCH_AUTO, WATCH_SHIM, WATCH_CUPTI };
enum { GUARD_END, GUARD_FRONT, GUARD_AUTO };
enum { POOLS_SPLIT, POOLS_KEEP };
enum { UNMAP_LATE, UNMAP_PROMPT };
enum { GPU_DUMP_ON, GPU_DUMP_OFF, GPU_DUMP_KEEP };
enum { CHECK_MEMORY = 1, CHECK_INIT = 2, CHECK_STREAMS = 4, CHECK_RACES = 8, CHECK_VIEWS = 16 };
enum {
    CHECK_ALL = 31,
    CHECK_NAN = 32,
    CHECKS_OF_ACCESSES = CHECK_INIT | CHECK_STREAMS | CHECK_RACES
};
enum { CHECKS_SCANNED = CHECK_INIT | CHECK_NAN }; /* these look through what each launch wrote */
/* Under --thorough these share their patches, and have to see every launch. */
enum { CHECKS_PATCHED = CHECK_INIT | CHECK_STREAMS | CHECK_VIEWS };

/* The exit status when gpuguard itself failed or was misused. */
enum { EXIT_GPUGUARD_FAILED = 125 };

#define OPTION_AUTOMATIC UINT64_MAX

typedef int option_CHOICE;
typedef unsigned option_CHECKS;
typedef bool option_SWITCH;
typedef uint64_t option_COUNT;
typedef uint64_t option_ALIGNMENT;
typedef uint64_t option_SIZE;
typedef uint64_t option_SIZE_OR_AUTO; /* or OPTION_AUTOMATIC */
typedef int option_EXIT_CODE;
typedef double option_PERCENT;
typedef const char *option_TEXT; /* NULL when unset; borrowed from argv or the environment */

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order of --help, and only one */
struct options {
#define OPTION(field, flag, type, fallback, values, help) option_##type field;
#include "common/options.def"
#undef OPTION
    bool copies_check_shared; /* no option: the library sets it for --thorough under a budget or
                                 limit */
};

struct option_info {
    const char *flag;     /* without the dashes */
    const char *fallback; /* the default, as a user would type it */
    const char *values;   /* the choices or a placeholder; empty for a switch */
    const char *help;
    size_t offset;
    /* Stores the value and returns NULL, or returns what a valid value looks like. */
    const char *(*parse)(const struct option_info *option, const char *text, void *field);
};

extern const struct option_info option_table[];
extern const size_t option_count;
enum { OPTION_EVERYDAY_COUNT = 6 };

enum { OPTION_ERROR_SIZE = 512, OPTION_VARIABLE_SIZE = 64 };

/* NULL for an unknown flag. */
const struct option_info *options_find(const char *flag, size_t length);

/* Writes the name of the option's variable: GPUGUARD_SOME_NAME for some-name. */
void options_variable(const struct option_info *option, char name[OPTION_VARIABLE_SIZE]);

/* Fills in the defaults, then the variables; an empty variable counts as unset. On a bad value it
 * returns false with a message in `error`, and that option keeps its default. */
bool options_from_environment(struct options *options, char error[OPTION_ERROR_SIZE]);
