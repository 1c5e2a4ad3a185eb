/* Tells the kernels of NVIDIA's closed libraries, whose licence does not allow rewriting them. */
#pragma once

#include <stdbool.h>

/* `image` is the kernel's code, and may be NULL. Call it from within a call of the program's that
 * uses the kernel, since that call's stack is evidence. Slow. */
bool closed_kernel(const char *name, const void *image);
