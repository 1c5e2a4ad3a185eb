/* Reads a fatbin, which holds a module's code for several GPUs and may be damaged. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct fatbin_entry {
    unsigned architecture; /* such as 90 */
    bool is_specific;      /* to that very GPU, as sm_90a is */
    bool is_ptx, is_cubin;
    const unsigned char *bytes;
    uint64_t size, flags, unpacked_size;
};

/* `*at` starts as 0. False after the last whole entry, and for anything but a fatbin. */
bool fatbin_next(const void *fatbin, size_t size, size_t *at, struct fatbin_entry *entry);

/* Returns the entry's code and a final NUL, to free; or NULL. */
void *fatbin_unpack(const struct fatbin_entry *entry, size_t *size);
