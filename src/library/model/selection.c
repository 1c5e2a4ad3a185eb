/* Which kernels --kernel and --skip-kernel give the costly checks to, and which are a library's. */
#include "model/selection.h"

#include "base/platform.h"
#include "driver/driver.h"
#include "record/journal.h"
#include "stacks/stacks.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static _Atomic bool chosen, spared;

static bool matches_any(const char *globs, const char *name)
{
    char *copy = strdup(globs), *rest = copy;
    bool matched = false;
    for (const char *glob; !matched && (glob = strsep(&rest, "|"));)
        matched = fnmatch(glob, name, 0) == 0;
    free(copy);
    return matched;
}

char *kernel_demangle(const char *name)
{
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    char *(*function)(const char *, char *, size_t *, int *) =
        library ? driver_dlsym(library, "__cxa_demangle") : NULL;
    return function && strncmp(name, "_Z", 2) == 0 ? function(name, NULL, NULL, NULL) : NULL;
}

/* A glob may fit the mangled name, the signature, or the name alone as it stands in the source. */
static bool matches(const char *globs, const char *name)
{
    char *signature = OUTSIDE(kernel_demangle(name));
    bool matched = matches_any(globs, name) || (signature && matches_any(globs, signature));
    if (signature && !matched) {
        static const char anonymous[] = "(anonymous namespace)::";
        char *bare = signature + (strncmp(signature, "void ", 5) == 0 ? 5 : 0);
        for (char *found; (found = strstr(bare, anonymous));)
            memmove(found, found + strlen(anonymous), strlen(found + strlen(anonymous)) + 1);
        bare[strcspn(bare, "(<")] = '\0';
        const char *last = strrchr(bare, ':');
        matched = matches_any(globs, bare) || (last && matches_any(globs, last + 1));
    }
    free(signature);
    return matched;
}

bool kernel_name_selected(const char *name)
{
    return (!settings.kernel || matches(settings.kernel, name)) &&
           !(settings.skip_kernel && matches(settings.skip_kernel, name));
}

bool selection_decide(const char *name)
{
    bool selected = kernel_name_selected(name);
    *(selected ? &chosen : &spared) = true;
    return selected;
}

void selection_classify(struct kernel *kernel)
{
    static const char *const namespaces[] = {"_ZN3cub", "_ZN6thrust", "_ZN7cutlass"};
    if (kernel->origin != KERNEL_UNCLASSIFIED)
        return;
    bool library = stacks_called_from_gpu_library(stacks_capture(STACK_CALL));
    for (size_t i = 0; i < LENGTH(namespaces); i++)
        library |= strncmp(kernel->name, namespaces[i], strlen(namespaces[i])) == 0;
    kernel->origin = library ? KERNEL_OF_LIBRARY : KERNEL_OF_PROGRAM;
}

void selection_note(void)
{
    if (spared && !chosen)
        journal_note("--kernel and --skip-kernel chose none of the kernels that a process "
                     "launched, so none got the costly checks. Kernels' names are as reports give "
                     "them, and a glob must match all of one.");
    else if (spared)
        journal_note("--kernel or --skip-kernel spared some kernels the costly checks. Leave them "
                     "out to check all.");
}
