/* Keeps gpuguard in the environment of the programs that this process starts.
 *
 * All but environment_remember take no lock and allocate only on the stack, so they are safe after
 * fork or vfork and in a signal handler. */
#pragma once

/* Saves the library's path and gpuguard's variables. Call it before the program can change them. */
void environment_remember(void);

/* The library's path as it goes into LD_PRELOAD, or NULL if this process did not get it that way.
 */
const char *environment_library(void);

/* The value that one of gpuguard's variables had at the start, or NULL. */
const char *environment_saved(const char *name);

/* Calls `use` with the environment that a new program should get in place of `given`, which may be
 * NULL, and returns its result. An environment that needs no change is passed on as it is. */
int environment_carry(char *const *given, int (*use)(char *const *variables, void *context),
                      void *context);
