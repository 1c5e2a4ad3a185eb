/* Declares an intercepted driver function. One declaration serves the export, dlsym,
 * cuGetProcAddress and libraries opened with RTLD_DEEPBIND.
 *
 *     HOOK(cuName, (int a, int b), (a, b))
 *     {
 *         return real(a, b);
 *     }
 *
 * The body gets `real`, typed from the driver's header, and `call`. It runs only once CUDA has
 * started in this process; until then, and in a forked child, the call goes straight through. If it
 * runs out of memory, it runs once more after gpuguard has given back all that it can. */
#pragma once

#include "driver/driver.h"

#include <stdatomic.h>

#define EXPORT __attribute__((visibility("default")))

struct hook {
    const char *name;
    void *wrapper;
    void *real; /* NULL if this driver lacks it */
};

struct call {
    const char *api; /* the name without a _ptsz or _ptds */
    bool per_thread; /* stream 0 is the thread's own */
};

/* Every hook's entry, gathered by the linker. */
extern struct hook *const __start_gpuguard_hooks[], *const __stop_gpuguard_hooks[];
#define FOR_EACH_HOOK(entry)                                                                       \
    for (struct hook *const *entry = __start_gpuguard_hooks; entry < __stop_gpuguard_hooks; entry++)

extern _Atomic bool hooks_active;

/* This is the child of a fork after CUDA started. It cannot use CUDA, and gpuguard does nothing. */
extern bool hooks_forked;

/* Fills in each `real`, loading the driver if `load`. False if there is no driver. */
bool hooks_resolve(bool load);

/* A call has run out of memory this many times. Returns whether to make it again. Hold no lock. */
bool hooks_make_room(unsigned tries);

#define HOOK_LIST(...) __VA_ARGS__
#define HOOK_BODY(name, parameters)                                                                \
    static CUresult body_##name(__attribute__((unused)) struct call call,                          \
                                __attribute__((unused)) __typeof__(name) *real,                    \
                                HOOK_LIST parameters)

/* Exports `wrapper` as `symbol`, and enters it in the table. */
#define HOOK_EXPORT(symbol, wrapper)                                                               \
    static struct hook hook_##symbol = {#symbol, (void *)wrapper, NULL};                           \
    static struct hook *const entry_##symbol __attribute__((used, section("gpuguard_hooks"))) =    \
        &hook_##symbol;                                                                            \
    extern __typeof__(symbol) symbol __attribute__((alias(#wrapper)))

#define HOOK_WRAPPER(name, symbol, per_thread, active, retries, parameters, arguments)             \
    static __typeof__(symbol) wrapper_##symbol;                                                    \
    HOOK_EXPORT(symbol, wrapper_##symbol);                                                         \
    static CUresult wrapper_##symbol parameters                                                    \
    {                                                                                              \
        bool on = hooks_active;                                                                    \
        __typeof__(name) *real = on || hooks_resolve(true) ? hook_##symbol.real : NULL;            \
        if (!real)                                                                                 \
            return CUDA_ERROR_NOT_FOUND;                                                           \
        if (!(active))                                                                             \
            return real arguments;                                                                 \
        for (unsigned tries = 1;; tries++) {                                                       \
            CUresult answer =                                                                      \
                body_##name((struct call){#name, per_thread}, real, HOOK_LIST arguments);          \
            if (answer != CUDA_ERROR_OUT_OF_MEMORY || !(retries) || !hooks_make_room(tries))       \
                return answer;                                                                     \
        }                                                                                          \
    }

#define HOOK_ONE(name, active, retries, parameters, arguments)                                     \
    HOOK_BODY(name, parameters);                                                                   \
    HOOK_WRAPPER(name, name, false, active, retries, parameters, arguments)                        \
    HOOK_BODY(name, parameters)

#define HOOK_TWO(name, suffix, retries, parameters, arguments)                                     \
    HOOK_BODY(name, parameters);                                                                   \
    HOOK_WRAPPER(name, name, false, on, retries, parameters, arguments)                            \
    HOOK_WRAPPER(name, name##suffix, true, on, retries, parameters, arguments)                     \
    HOOK_BODY(name, parameters)

#define HOOK(name, ...) HOOK_ONE(name, on, true, __VA_ARGS__)

/* With its variant for per-thread default streams, whose name ends in `suffix`. */
#define HOOK_PAIR(name, suffix, ...) HOOK_TWO(name, suffix, true, __VA_ARGS__)

/* The body also runs before CUDA has started. */
#define HOOK_EARLY(name, ...) HOOK_ONE(name, true, on, __VA_ARGS__)

/* The body deals with a lack of memory itself, and runs once. */
#define HOOK_ALLOCATOR(name, ...) HOOK_ONE(name, on, false, __VA_ARGS__)
#define HOOK_ALLOCATOR_PAIR(name, suffix, ...) HOOK_TWO(name, suffix, false, __VA_ARGS__)
