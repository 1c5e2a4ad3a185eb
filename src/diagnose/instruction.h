/* The fields of a 128-bit machine instruction. */
#pragma once

#include "diagnose/sass.h"

enum { ZERO_REGISTER = 255, ZERO_UNIFORM = 63, TRUE_PREDICATE = 7 };

/* The low nine bits name the operation. One on uniform registers adds OP_UNIFORM. */
enum operation {
    OP_MOV = 0x002,
    OP_IADD3 = 0x010,
    OP_LEA = 0x011,
    OP_LOP3 = 0x012,
    OP_SHF = 0x019,
    OP_IMAD = 0x024,
    OP_IMAD_WIDE = 0x025,
    OP_VIADD = 0x036,
    OP_UNIFORM = 0x080,
    OP_ULDC = 0x0b9,
    OP_S2R = 0x119,
    OP_LDC = 0x182,
    OP_S2UR = 0x1c3,
};

struct instruction {
    uint64_t words[2];
};

/* A register, in one of the two files. */
struct place {
    unsigned number;
    bool uniform;
};

/* Returns false if `address` is outside the code. */
bool instruction_at(struct cubin_code code, uint64_t address, struct instruction *instruction);

/* At most 32 bits, which must not span both words. */
uint32_t instruction_bits(struct instruction instruction, unsigned first, unsigned count);

unsigned instruction_operation(struct instruction instruction);

/* The predicate that it runs under, plus 8 if that is negated. */
unsigned instruction_guard(struct instruction instruction);

bool instruction_is_uniform(struct instruction instruction);
bool instruction_access(struct instruction instruction, struct sass_access *access);
bool instruction_writes(struct instruction instruction, struct place place);

/* Errs towards true, since the fields that name a predicate have other uses too. */
bool instruction_may_write_predicate(struct instruction instruction, unsigned predicate);
