/* The code that the program's kernels were loaded from, kept so that a launch can be run again.
 * Handles are those of modules, libraries, functions and kernels alike. Hold no lock. */
#pragma once

#include <stdint.h>

/* A module or a library has been loaded. */
void code_note_image(const void *handle, const void *image);
void code_note_file(const void *handle, const char *path);

/* `handle` was looked up in `parent`. `name` is a kernel's, or else NULL. */
void code_note_part(const void *handle, const void *parent, const char *name);

void code_forget(const void *handle);

/* Stands for a kernel's name, which may be gone by the time that its code is wanted. */
uint64_t code_name_key(const char *name);

/* Returns a file to close that holds the function's module, or -1. Needs the state lock. */
int code_open(const void *function, uint64_t name_key);
