/* Which kernels --kernel and --skip-kernel give the costly checks to, and which are a library's.
 * Safe from any thread. */
#pragma once

#include "model/kernels.h"

/* Returns the signature to free, or NULL. It waits for the loader. */
char *kernel_demangle(const char *name);

/* `name` is mangled. */
bool kernel_name_selected(const char *name);

/* The same for a kernel that the program uses, which the next function then counts. */
bool selection_decide(const char *name);

/* Sets the kernel's origin, if that is not known. Call it from the kernel's launch. */
void selection_classify(struct kernel *kernel);

/* Tells the coverage what those options have left out so far. */
void selection_note(void);
