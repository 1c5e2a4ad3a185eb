/* Finds the machine code that the driver runs for a kernel. */
#pragma once

#include "model/code.h"

struct wanted_kernel {
    const char *name;
    unsigned architecture; /* of the GPU, such as 90 */
    unsigned registers;    /* that the driver says it has */
};

/* Returns what rewrite_extract gives, or NULL. It needs a current context. Callers take turns. */
void *source_extract(const struct code *code, const struct wanted_kernel *kernel, size_t *size);

/* The code with this handle has gone. */
void source_forget(const void *handle);
