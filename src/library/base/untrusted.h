/* Follows a pointer of the program's that may be wild. Each returns false where that would crash.
 * If the system forbids a process to read itself through the kernel, only null is caught. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool untrusted_read(void *copy, uintptr_t address, size_t size);
bool untrusted_write(uintptr_t address, const void *value, size_t size);

/* A string that needs more than `size` bytes is cut short. */
bool untrusted_read_text(char *copy, uintptr_t address, size_t size);
