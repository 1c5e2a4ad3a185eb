/* Room in a stream or a context for what one file keeps about it. */
#pragma once

#include <stddef.h>

/* Zeroed for each new stream or context. */
struct parts {
    _Alignas(8) char bytes[256];
};

/* Returns where the part ends. */
size_t parts_claim(size_t size);

/* Defines `type *name(owner)`, for an owner that has `parts`. */
#define PART_OF(owner_type, type, name)                                                            \
    static type *name(const owner_type *owner)                                                     \
    {                                                                                              \
        static size_t end;                                                                         \
        return (type *)(owner->parts.bytes + (end = end ?: parts_claim(sizeof(type)))) - 1;        \
    }
