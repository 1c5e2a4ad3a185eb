/* Keeps gpuguard in the environment of the programs that this process starts. */
#include "record/environment.h"

#include "base/fatal.h"
#include "common/preload.h"
#include "record/journal.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="
#define ASAN "ASAN_OPTIONS="
#define SEPARATORS " :"

static char library[PATH_MAX];
static char **saved; /* NULL-ended */
static size_t saved_count;

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* `name` ends at its first '=' or its end. The last definition wins, as it does in the loader. */
static const char *find(char *const *variables, const char *name)
{
    size_t length = strcspn(name, "=");
    const char *value = NULL;
    for (; variables && *variables; variables++) {
        if (strncmp(*variables, name, length) == 0 && (*variables)[length] == '=')
            value = *variables + length + 1;
    }
    return value;
}

/* Moves `*entry` to the start of the next entry of an LD_PRELOAD list, and returns its length. */
static size_t next_entry(const char **entry)
{
    *entry += strspn(*entry, SEPARATORS);
    return strcspn(*entry, SEPARATORS);
}

static bool is_gpuguard(const char *entry, size_t length)
{
    const char *slash = memrchr(entry, '/', length), *name = slash ? slash + 1 : entry;
    return entry + length == name + strlen(PRELOAD_LIBRARY_NAME) &&
           starts_with(name, PRELOAD_LIBRARY_NAME);
}

/* Returns gpuguard's entry in the list, or NULL. */
static const char *find_entry(const char *list)
{
    for (size_t length; list && (length = next_entry(&list)); list += length) {
        if (is_gpuguard(list, length))
            return list;
    }
    return NULL;
}

/* A relative entry would stop working in another directory, or without LD_LIBRARY_PATH. */
static void remember_library(void)
{
    const char *entry = find_entry(find(environ, PRELOAD));
    size_t length = entry ? next_entry(&entry) : 0;
    Dl_info self;
    if (!entry || length >= sizeof library)
        return;
    if (*entry == '/' || !dladdr((void *)remember_library, &self) ||
        !realpath(self.dli_fname, library) || strpbrk(library, SEPARATORS "$"))
        *(char *)mempcpy(library, entry, length) = '\0';
}

void environment_remember(void)
{
    remember_library();
    size_t count = 0;
    while (environ && environ[count])
        count++;
    saved = calloc_or_die(count + 1, sizeof *saved);
    for (size_t i = 0; i < count; i++) {
        size_t size = strlen(environ[i]) + 1;
        if (starts_with(environ[i], "GPUGUARD_") &&
            !starts_with(environ[i], PRELOAD_OFF_VARIABLE "="))
            saved[saved_count++] = memcpy(calloc_or_die(1, size), environ[i], size);
    }
}

const char *environment_library(void)
{
    return *library ? library : NULL;
}

const char *environment_saved(const char *name)
{
    return find(saved, name);
}

/* Writes the user's own entries, and then `ours` if it is not NULL. */
static void write_preload(char *text, const char *list, const char *ours)
{
    char *start = stpcpy(text, PRELOAD), *end = start;
    for (size_t length; (length = next_entry(&list)); list += length) {
        if (!is_gpuguard(list, length))
            end = mempcpy(stpcpy(end, end > start ? ":" : ""), list, length);
    }
    if (ours)
        end = stpcpy(stpcpy(end, end > start ? ":" : ""), ours);
    *end = '\0';
}

enum repair {
    REPAIR_NOTHING,
    REPAIR_PATH,   /* make the library's path absolute */
    REPAIR_ALL,    /* bring back the library and the variables that are missing */
    REPAIR_REMOVE, /* the user wants this program left alone */
};

/* A missing option alone was unset on purpose. It is brought back only along with the library or
 * the run directory, which go missing when the whole environment is replaced. */
static enum repair repair_for(char *const *given)
{
    const char *off = find(given, PRELOAD_OFF_VARIABLE), *entry = find_entry(find(given, PRELOAD));
    if (off && strcmp(off, "1") == 0)
        return entry ? REPAIR_REMOVE : REPAIR_NOTHING;
    if (!*library)
        return REPAIR_NOTHING;
    if (!entry ||
        (find(saved, RECORD_DIRECTORY_VARIABLE) && !find(given, RECORD_DIRECTORY_VARIABLE)))
        return REPAIR_ALL;
    return *entry == '/' ? REPAIR_NOTHING : REPAIR_PATH;
}

int environment_carry(char *const *given, int (*use)(char *const *variables, void *context),
                      void *context)
{
    enum repair repair = repair_for(given);
    if (repair == REPAIR_NOTHING)
        return use(given, context);

    const char *list = find(given, PRELOAD) ?: "", *options = find(given, ASAN) ?: "";
    char preload[sizeof PRELOAD + strlen(list) + 1 + strlen(library)];
    char asan[sizeof ASAN PRELOAD_ASAN_OPTION + 1 + strlen(options)];
    write_preload(preload, list, repair == REPAIR_REMOVE ? NULL : library);
    stpcpy(stpcpy(stpcpy(asan, ASAN PRELOAD_ASAN_OPTION), *options ? ":" : ""), options);
    bool needs_asan = repair == REPAIR_ALL && !strstr(options, PRELOAD_ASAN_OPTION);

    size_t count = 0, used = 0;
    while (given && given[count])
        count++;
    char *variables[count + saved_count + 3];
    for (size_t i = 0; i < count; i++) {
        if (!starts_with(given[i], PRELOAD) && !(needs_asan && starts_with(given[i], ASAN)))
            variables[used++] = given[i];
    }
    if (preload[strlen(PRELOAD)])
        variables[used++] = preload;
    if (needs_asan)
        variables[used++] = asan;
    for (size_t i = 0; repair == REPAIR_ALL && i < saved_count; i++) {
        if (!find(given, saved[i]))
            variables[used++] = saved[i];
    }
    variables[used] = NULL;
    return use(variables, context);
}
