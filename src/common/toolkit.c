/* Finds the optional libraries of the CUDA toolkit. */
#include "common/toolkit.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* gpuguard's lib/, as a glob pattern that matches only itself. */
static char own_folder[2 * PATH_MAX];

void toolkit_locate(const char *folder)
{
    size_t used = 0;
    for (; *folder && used + 2 < sizeof own_folder; folder++) {
        if (strchr("\\*?[", *folder))
            own_folder[used++] = '\\';
        own_folder[used++] = *folder;
    }
    own_folder[used] = '\0';
}

/* NVIDIA's packages use nvidia/cu13/lib for CUDA 13, and nvidia/PACKAGE/lib for CUDA 12. */
static void *open_from_packages(const char *name)
{
    char *pattern;
    if (!*own_folder ||
        asprintf(&pattern, "%s/../lib*/python3*/*-packages/nvidia/*/lib/%s", own_folder, name) < 0)
        return NULL;
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    void *library = NULL;
    for (size_t i = 0; !library && i < found.gl_pathc; i++)
        library = dlopen(found.gl_pathv[i], RTLD_NOW);
    globfree(&found);
    free(pattern);
    return library;
}

static void *open_under(const char *root, const char *name)
{
    static const char *const folders[] = {"lib64", "lib", "extras/CUPTI/lib64",
                                          "compute-sanitizer"};
    void *library = NULL;
    for (size_t i = 0; root && !library && i < sizeof folders / sizeof *folders; i++) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s/%s/%s", root, folders[i], name) < (int)sizeof path)
            library = dlopen(path, RTLD_NOW);
    }
    return library;
}

static void *open_beside_sanitizer(const char *name)
{
    const char *folder = getenv("PATH");
    while (folder && *folder) {
        int length = (int)strcspn(folder, ":");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/compute-sanitizer", length, folder);
        if (*folder == '/' && access(path, X_OK) == 0) {
            snprintf(path, sizeof path, "%.*s/..", length, folder);
            return open_under(path, name);
        }
        folder += length + (folder[length] == ':');
    }
    return NULL;
}

void *toolkit_open(const char *name)
{
    void *library = dlopen(name, RTLD_NOW);
    if (!library)
        library = open_from_packages(name);
    if (!library)
        library = open_under(getenv("CUDA_HOME"), name);
    if (!library)
        library = open_under("/usr/local/cuda", name);
    return library ? library : open_beside_sanitizer(name);
}
