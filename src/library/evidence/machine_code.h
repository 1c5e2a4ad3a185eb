/* Reads single instructions of a kernel's machine code. */
#pragma once

#include "access.h"
#include "evidence/plain_access.h"
#include "rewrite/assembler.h"

#include <string.h>

enum { MAJOR_TURING = 7, MAJOR_HOPPER = 9, NEWEST_KNOWN = 12 };

static inline bits instruction_of(struct machine_code code, size_t index)
{
    bits instruction;
    memcpy(&instruction, (const bits *)code.bytes + index, sizeof instruction);
    return instruction;
}

static inline uint64_t bits_of(struct machine_code code, size_t index, unsigned first,
                               unsigned count)
{
    return field(instruction_of(code, index), first, count);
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
