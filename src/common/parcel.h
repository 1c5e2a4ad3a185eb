/* Bytes in a file that has no name, to hand to another process. */
#pragma once

#include <stddef.h>

/* Returns a descriptor to close, or -1. Memory that cannot be read is an error, not a crash. */
int parcel_make(const void *bytes, size_t size);

/* The contents of a regular file with a NUL after them, to free. NULL if they cannot be read or are
 * over `limit` bytes. It closes `file`, which may be -1. */
void *parcel_open(int file, size_t limit, size_t *size);
