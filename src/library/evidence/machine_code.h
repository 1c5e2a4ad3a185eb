/* Reads single instructions of a kernel's machine code. */
#pragma once

#include "access.h"
#include "evidence/plain_access.h"

#include <string.h>

enum { MAJOR_TURING = 7, MAJOR_HOPPER = 9, NEWEST_KNOWN = 12 };

/* The low nine bits of an instruction. */
enum operation_code {
    LOAD_GENERIC = 0x180,
    LOAD_GLOBAL = 0x181,
    LOAD_GLOBAL_256 = 0x17e,
    LOAD_SHARED = 0x184,
    STORE_GENERIC = 0x185,
    STORE_GLOBAL = 0x186,
    STORE_GLOBAL_256 = 0x17f,
    STORE_SHARED = 0x188,
    ATOMIC_GENERIC = 0x18a,
    ATOMIC_GLOBAL = 0x1a8,
    ATOMIC_SHARED = 0x18c,
    SWAP_GENERIC = 0x18b, /* compare and swap */
    SWAP_GLOBAL = 0x1a9,
    SWAP_SHARED = 0x18d,
    ASYNC_COPY = 0x1ae,
    BULK_COPY = 0x1ba,
    BULK_REDUCTION = 0x1bb,
    BARRIER = 0x11d,
    YIELD = 0x146,
    BRANCH = 0x147,
    FENCE = 0x192,
    BARRIER_OBJECT = 0x1a7,
    UNIFORM_BARRIER_OBJECT = 0x1b2,
    CLUSTER_BARRIER = 0x1c7,
    TRIGGER = 0x02d,
};

enum { NO_RESULT = 255 };

static inline uint64_t bits_of(struct machine_code code, size_t index, unsigned first,
                               unsigned count)
{
    unsigned __int128 bits;
    memcpy(&bits, (const char *)code.bytes + index * ACCESS_INSTRUCTION_BYTES, sizeof bits);
    return (uint64_t)(bits >> first) & ((UINT64_C(1) << count) - 1);
}

static inline enum operation_code operation_of(struct machine_code code, size_t index)
{
    return bits_of(code, index, 0, 9);
}

static inline size_t count_of(struct machine_code code, size_t first, size_t end,
                              enum operation_code kind)
{
    size_t count = 0;
    for (size_t i = first; i < end; i++)
        count += operation_of(code, i) == kind;
    return count;
}

static inline bool is_known(struct machine_code code, size_t index)
{
    return code.major >= MAJOR_TURING && code.major <= NEWEST_KNOWN &&
           index < code.size / ACCESS_INSTRUCTION_BYTES;
}
