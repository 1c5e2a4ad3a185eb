/* Finds the optional libraries of the CUDA toolkit. */
#include "common/toolkit.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
        library = open_under(getenv("CUDA_HOME"), name);
    if (!library)
        library = open_under("/usr/local/cuda", name);
    return library ? library : open_beside_sanitizer(name);
}
