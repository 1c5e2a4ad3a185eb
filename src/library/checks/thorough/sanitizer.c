/* The Compute Sanitizer API, opened at run time, and what its callbacks tell of modules. */

#include "common/toolkit.h"

#include "base/hash.h"
#include "base/platform.h"
#include "checks/thorough/sanitizer.h"
#include "checks/thorough/thorough.h"
#include "evidence/variables.h"
#include "heap/bounds.h"
#include "record/journal.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

struct sanitizer sanitizer;

static struct module *modules, *unloaded;

struct module *sanitizer_module(CUmodule handle)
{
    return HASH_GET(modules, handle, handle);
}

static void module_loaded(const Sanitizer_ResourceModuleData *loaded)
{
    static const char line_section[] = ".debug_line";
    struct module *module = sanitizer_module(loaded->module);
    if (!loaded->pCubin)
        return;
    size_t size = loaded->cubinSize;
    void *copy = memcpy(calloc_or_die(1, size), loaded->pCubin, size);
    module->variables = variables_read(copy, size);
    if (settings.checks & (CHECK_RACES | CHECK_STREAMS) ||
        memmem(copy, size, line_section, sizeof line_section)) {
        module->cubin = copy;
        module->cubin_size = size;
    } else {
        free(copy);
    }
}

static void module_unloading(CUmodule handle)
{
    struct module *module = sanitizer_module(handle);
    variables_release(module->variables, true);
    HASH_DEL(modules, module);
    LL_PREPEND2(unloaded, module, next_unloaded);
}

struct module *sanitizer_take_unloaded(void)
{
    struct module *taken = unloaded;
    unloaded = NULL;
    return taken;
}

static void SANITIZERAPI on_event(__attribute__((unused)) void *unused,
                                  Sanitizer_CallbackDomain domain, Sanitizer_CallbackId id,
                                  const void *data)
{
    if (domain != SANITIZER_CB_DOMAIN_RESOURCE)
        return;
    STATE_ENTER;
    if (id == SANITIZER_CBID_RESOURCE_MODULE_LOADED)
        module_loaded(data);
    else if (id == SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING)
        module_unloading(((const Sanitizer_ResourceModuleData *)data)->module);
}

void sanitizer_require(SanitizerResult result, const char *doing)
{
    const char *why = "unknown error";
    if (result == SANITIZER_SUCCESS)
        return;
    SANITIZER(sanitizerGetResultString(result, &why));
    fatal("--thorough failed while %s: %s", doing, why);
}

/* Returns NULL, or why it failed. */
static const char *subscribe(void)
{
    static const Sanitizer_CallbackId events[] = {SANITIZER_CBID_RESOURCE_MODULE_LOADED,
                                                  SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING};
    void *library = toolkit_open("libsanitizer-public.so");
    if (!library)
        return "libsanitizer-public.so was not found. Run " TOOLKIT_SANITIZER_ADVICE;
#define LOOK_UP(name)                                                                              \
    if (!(sanitizer.name = driver_dlsym(library, #name)))                                          \
        return "libsanitizer-public.so has no " #name;
    SANITIZER_FUNCTIONS(LOOK_UP)
#undef LOOK_UP

    bounds_start();

    Sanitizer_SubscriberHandle subscriber;
    if (getenv("CUDA_INJECTION64_PATH") || getenv("NV_SANITIZER_INJECTION_PORT_BASE") ||
        SANITIZER(sanitizerSubscribe(&subscriber, on_event, NULL)) != SANITIZER_SUCCESS)
        return "the Compute Sanitizer API is held by another tool, or does not support this driver";
    for (size_t i = 0; i < LENGTH(events); i++)
        sanitizer_require(SANITIZER(sanitizerEnableCallback(
                              1, subscriber, SANITIZER_CB_DOMAIN_RESOURCE, events[i])),
                          "subscribing");
    return NULL;
}

static THREAD_LOCAL bool attaching;

static void attach(void)
{
    attaching = true;
    const char *problem = subscribe();
    if (problem)
        fatal("--thorough cannot run: %s", problem);
}

/* The Sanitizer API may call cuInit itself. */
void thorough_attach(void)
{
    static pthread_once_t attached = PTHREAD_ONCE_INIT;
    if (!attaching)
        pthread_once(&attached, attach);
}
