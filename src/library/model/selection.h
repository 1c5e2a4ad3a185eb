/* Which kernels --kernel and --skip-kernel give the costly checks to. Safe from any thread. */
#pragma once

#include <stdbool.h>

/* `name` is mangled. */
bool kernel_name_selected(const char *name);

/* The same for a kernel that the program uses, which the next function then counts. */
bool selection_decide(const char *name);

/* Tells the coverage what those options have left out so far. */
void selection_note(void);
