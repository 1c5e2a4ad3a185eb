/* The Compute Sanitizer API, opened at run time, and what its callbacks tell of modules. */
#pragma once

#include "base/fatal.h"
#include "base/hash.h"
#include "driver/driver.h"

#include <sanitizer_callbacks.h>

#define SANITIZER_FUNCTIONS(X)                                                                     \
    X(sanitizerSubscribe)                                                                          \
    X(sanitizerEnableCallback)                                                                     \
    X(sanitizerGetResultString)                                                                    \
    X(sanitizerAddPatches)                                                                         \
    X(sanitizerPatchInstructions)                                                                  \
    X(sanitizerPatchModule)                                                                        \
    X(sanitizerSetCallbackData)                                                                    \
    X(sanitizerGetFunctionPcAndSize)

struct sanitizer {
#define MEMBER(name) __typeof__(name) *name;
    SANITIZER_FUNCTIONS(MEMBER)
#undef MEMBER
};
extern struct sanitizer sanitizer;

/* Like DRIVER. The API calls the driver, and calls back. */
#define SANITIZER(...) OUTSIDE(sanitizer.__VA_ARGS__)

struct module {
    CUmodule handle;
    void *cubin; /* a copy, if it has line information or a check reads its code */
    size_t cubin_size;
    struct variable *variables;
    struct module *next_unloaded;

    /* These belong to whoever patches. */
    struct known_function *functions; /* those that the program has used */
    bool patched;
    bool settled; /* whether it is */
    UT_hash_handle hh;
};

struct module *sanitizer_module(CUmodule handle);

/* The modules that have been unloaded since the last call, for the caller to free. */
struct module *sanitizer_take_unloaded(void);

/* Stops the process if a call failed: --thorough never checks less than it was asked to. */
void sanitizer_require(SanitizerResult result, const char *doing);
