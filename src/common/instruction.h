/* The fields of a 128-bit machine instruction. */
#pragma once

#include "common/family.h"
#include "common/record.h"

enum { INSTRUCTION_BYTES = 16, ZERO_REGISTER = 255, TRUE_PREDICATE = 7 };

/* When it is set, one of the operands is a uniform register. */
enum { UNIFORM_OPERAND_BIT = 91 };

struct instruction {
    uint64_t words[2];
    const struct family *family;
};

/* A register, in one of the two files. In both, ZERO_REGISTER is the one that reads as zero. */
struct place {
    unsigned number;
    bool uniform;
};

/* A memory instruction. Its address is base * scale + uniform + offset. */
struct sass_access {
    enum sass_space space;
    enum incident_access direction;
    uint32_t size;
    unsigned base; /* a register */
    unsigned scale;
    unsigned uniform; /* a uniform register, or the one that reads as zero */
    int32_t offset;
    bool wide;      /* the register after `base` holds the high half, and nothing else adds to it */
    unsigned lanes; /* only this many of a warp's first lanes give an address */
};

/* A copy between global and shared memory by the tensor memory accelerator. Its operands are
 * uniform registers, and so is its guard. */
struct sass_bulk {
    enum incident_access direction; /* in global memory */
    unsigned rank;                  /* of a tensor; 0 for a plain range of bytes */
    unsigned address;               /* a pair: that of the range, or of the tensor's descriptor */
    unsigned extent; /* the first coordinate; or in its low half, the range's size over 16 */
    bool is_tiled;   /* a tensor's copy is of one box, and not for example of gathered rows */
};

/* The low nine bits of an instruction. A swap is a compare-and-swap. */
enum operation_code {
    CODE_SELECT = 0x007,
    CODE_TRIGGER = 0x02d,
    CODE_AWAIT_COUNT = 0x11a,
    CODE_BARRIER = 0x11d,
    CODE_CALL_ABSOLUTE = 0x143,
    CODE_CALL = 0x144,
    CODE_YIELD = 0x146,
    CODE_BRANCH = 0x147,
    CODE_SYNC_WARP = 0x148,
    CODE_BRANCH_INDIRECT = 0x149,
    CODE_EXIT = 0x14d,
    CODE_RETURN = 0x150,
    CODE_LOAD_WIDEST = 0x17e,
    CODE_STORE_WIDEST = 0x17f,
    CODE_LOAD_GENERIC = 0x180,
    CODE_LOAD_GLOBAL = 0x181,
    CODE_LOAD_CONSTANT = 0x182,
    CODE_LOAD_LOCAL = 0x183,
    CODE_LOAD_SHARED = 0x184,
    CODE_STORE_GENERIC = 0x185,
    CODE_STORE_GLOBAL = 0x186,
    CODE_STORE_LOCAL = 0x187,
    CODE_STORE_SHARED = 0x188,
    CODE_SHUFFLE = 0x189,
    CODE_ATOMIC_GENERIC = 0x18a,
    CODE_SWAP_GENERIC = 0x18b,
    CODE_ATOMIC_SHARED = 0x18c,
    CODE_SWAP_SHARED = 0x18d,
    CODE_FENCE = 0x192,
    CODE_BARRIER_OBJECT = 0x1a7,
    CODE_ATOMIC_GLOBAL = 0x1a8,
    CODE_SWAP_GLOBAL = 0x1a9,
    CODE_LOAD_UNIFORM = 0x1ac,
    CODE_ASYNC_COPY = 0x1ae,
    CODE_UNIFORM_BARRIER_OBJECT = 0x1b2,
    CODE_DESCRIPTOR_FENCE = 0x1b9,
    CODE_BULK_COPY = 0x1ba,
    CODE_BULK_REDUCTION = 0x1bb,
    CODE_CLUSTER_BARRIER = 0x1c7,
    CODE_SET_REGISTERS = 0x1c8,
};

/* At most 32 bits, which must not span both words. */
uint32_t instruction_bits(struct instruction instruction, unsigned first, unsigned count);

/* The register whose number starts at bit `first`. */
struct place instruction_register(struct instruction instruction, unsigned first, bool uniform);

/* Bits 9 to 11, which say what kinds of operands it has. */
unsigned instruction_form(struct instruction instruction);

/* Bits 0 to 8. */
unsigned instruction_operation(struct instruction instruction);

/* The predicate that it runs under, plus 8 if that is negated. */
unsigned instruction_guard(struct instruction instruction);

bool instruction_access(struct instruction instruction, struct sass_access *access);
bool instruction_bulk(struct instruction instruction, struct sass_bulk *bulk);
struct result_form instruction_result(struct instruction instruction);

/* Errs towards true for instructions that take no part in addresses. */
bool instruction_writes(struct instruction instruction, struct place place);

/* Errs towards true, since the fields that name a predicate have other uses too. */
bool instruction_may_write_predicate(struct instruction instruction, unsigned predicate);
