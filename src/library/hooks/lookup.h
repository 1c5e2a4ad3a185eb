/* The C halves of the dlsym and dlopen that detour.S exports. */
#pragma once

#include <stdbool.h>

/* Sanitizer runtimes call both before they can run instrumented code. */
#define NOT_SANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

/* The caller gets `answer`, unless there is a function to jump to with the same arguments. */
struct detour {
    void *answer;
    void *jump;
};

struct detour lookup_dlsym(void *handle, const char *name);
struct detour deepbind_dlopen(const char *path, int flags);

/* Whether a library was opened with RTLD_DEEPBIND that could not be made to use the wrappers. */
bool deepbind_bypasses(void);
