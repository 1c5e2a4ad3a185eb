/* Path patterns and run directories, as both halves need them. */
#include "common/paths.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Writes the expansion of the escape after a '%' and returns its last character, or NULL. */
static const char *expand_escape(FILE *out, const char *escape, int pid, const char **problem)
{
    struct utsname machine;
    const char *brace = strchr(escape, '}');
    if (*escape == '%') {
        fputc('%', out);
    } else if (*escape == 'p') {
        fprintf(out, "%d", pid);
    } else if (*escape == 'h' && uname(&machine) == 0) {
        fputs(machine.nodename, out);
    } else if (strncmp(escape, "q{", 2) == 0 && brace) {
        char *name = strndup(escape + 2, (size_t)(brace - escape - 2));
        const char *value = name ? getenv(name) : NULL;
        free(name);
        if (!value) {
            *problem = "the variable in %q{...} is not set";
            return NULL;
        }
        fputs(value, out);
        return brace;
    } else {
        *problem = "a % must begin %p, %h, %q{VAR} or %%";
        return NULL;
    }
    return escape;
}

char *paths_expand(const char *pattern, int pid, const char **problem)
{
    char *path = NULL;
    size_t size;
    *problem = "out of memory";
    FILE *out = open_memstream(&path, &size);
    if (!out)
        return NULL;
    const char *c = pattern;
    for (; *c; c++) {
        if (*c != '%')
            fputc(*c, out);
        else if (!(c = expand_escape(out, c + 1, pid, problem)))
            break;
    }
    if (fclose(out) != 0 || !c) {
        free(path);
        return NULL;
    }
    return path;
}

char *paths_make_directory(const char *parent, const char *prefix)
{
    const char *base = parent ? parent : getenv("TMPDIR");
    if (!base || !*base)
        base = P_tmpdir;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%sXXXXXX", base, prefix) >= (int)sizeof path) {
        errno = ENAMETOOLONG;
        return NULL;
    }
    for (char *slash = path; parent && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(path, F_OK) != 0 && mkdir(path, 0777) != 0 && errno != EEXIST)
            return NULL;
        *slash = '/';
    }
    return mkdtemp(path) ? realpath(path, NULL) : NULL;
}

char *paths_make_run_directory(const char *parent)
{
    return paths_make_directory(parent, "gpuguard-");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void paths_remove_tree(const char *directory)
{
    nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
