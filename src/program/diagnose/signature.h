/* What a kernel's mangled name says of its pointer parameters. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zero when the name does not say, or the parameter is no pointer. */
struct pointee {
    uint32_t size; /* also 0 for a type that is not built in */
    bool is_const;
    bool is_array; /* not one pointer, but an array of them that is passed by value */
    bool is_index; /* a 32-bit or 64-bit integer */
};

struct pointee signature_pointee(const char *mangled, uint32_t parameter);
