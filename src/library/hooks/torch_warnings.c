/* Drops two warnings that PyTorch gives only because gpuguard switched its allocator.
 *
 * With the driver's own pool, a tensor that is freed on the other side of a graph capture is a
 * risk, and PyTorch says so for each one. gpuguard keeps such a tensor for as long as the graph, as
 * PyTorch's usual allocator does. Nothing in Python can filter them: they come from destructors. */
#include "base/platform.h"
#include "base/state.h"
#include "hooks/hook.h"

#include <dlfcn.h>
#include <string.h>

/* c10::warn(const Warning &), and Warning::msg(), whose std::string starts with its text's address.
 */
#define WARN "_ZN3c104warnERKNS_7WarningE"
#define MESSAGE "_ZNK3c107Warning3msgB5cxx11Ev"

static bool is_ours(const char *message)
{
    static const char *const starts[] = {"Attempting uncaptured free of a captured allocation",
                                         "freeAsync() was called on an uncaptured allocation"};
    bool found = false;
    for (size_t i = 0; i < LENGTH(starts); i++)
        found |= strncmp(message, starts[i], strlen(starts[i])) == 0;
    return found;
}

EXPORT void torch_warn(const void *warning) __asm__(WARN);

/* The library that called has the real function among its dependencies. */
void torch_warn(const void *warning)
{
    Dl_info caller;
    void *scope = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!scope && dladdr(__builtin_return_address(0), &caller))
        scope = dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    void (*real)(const void *) = driver_dlsym(scope ? scope : RTLD_NEXT, WARN);
    const char *const *(*message)(const void *) = driver_dlsym(scope ? scope : RTLD_NEXT, MESSAGE);
    if (real && !(hooks_active && state.pools_split && message && is_ours(*message(warning))))
        real(warning);
}
