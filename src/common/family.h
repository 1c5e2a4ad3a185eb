/* What differs between GPU families: their instruction encodings and their memory layouts.
 *
 * tests/decoder compares all of it with NVIDIA's compiler and disassembler.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum sass_space { SASS_GLOBAL, SASS_GENERIC, SASS_SHARED, SASS_LOCAL };

static inline bool may_be_global(enum sass_space space)
{
    return space == SASS_GLOBAL || space == SASS_GENERIC;
}

enum {
    TURING = 1,
    AMPERE = 2, /* and Ada */
    HOPPER = 4,
    BLACKWELL_10 = 8, /* compute capabilities 10 and 11 */
    BLACKWELL_12 = 16,
    BLACKWELL = BLACKWELL_10 | BLACKWELL_12,
};

struct family {
    unsigned id;           /* one bit, by which the tables name it */
    unsigned uniform_bits; /* in a uniform register's number. The highest number reads as zero */
    /* In constant bank 0: the size of a block, that of the grid, and the parameters. */
    uint32_t block_size_offset, grid_size_offset, parameters_offset;
    /* How much of a block's shared memory the driver keeps, and where the program's begins. */
    uint32_t shared_reserved, shared_start;
    uint32_t window_offset; /* in that bank, of the parameters' own address; 0 if not known */
};

/* Some bits of an instruction. */
struct field {
    uint8_t first, count;
};

/* The size of an access, for each value of a field; 0 where it is not known. */
struct size_code {
    struct field field;
    uint8_t bytes[16];
};

enum memory_kind {
    MEMORY_LOAD,
    MEMORY_STORE,
    MEMORY_ATOMIC,
    MEMORY_REDUCTION,  /* an atomic that returns nothing */
    MEMORY_ASYNC_COPY, /* from global to shared memory */
    MEMORY_MATRIX_LOAD,
    MEMORY_MATRIX_STORE,
};

/* The encoding of an instruction that accesses memory. */
struct memory_form {
    unsigned families;
    unsigned operation;
    enum sass_space space;
    enum memory_kind kind;
    const struct size_code *size;
    struct field offset; /* signed */
    uint8_t uniform;     /* the first bit of its uniform register; 0 if it can have none */
    uint8_t descriptor;  /* the bit that makes that register a descriptor, not an addend; or 0 */
};

/* How an instruction makes its result, for those that addresses are computed with. */
enum formula {
    FORMULA_OTHER,
    FORMULA_MOVE,
    FORMULA_ADD_TWO,
    FORMULA_ADD_THREE,
    FORMULA_VECTOR_ADD,
    FORMULA_SHIFT_ADD,
    FORMULA_LOGIC,
    FORMULA_SHIFT,
    FORMULA_MULTIPLY_ADD,
    FORMULA_HALF_MULTIPLY_ADD,
    FORMULA_CONSTANT,
    FORMULA_INDEXED_CONSTANT,
    FORMULA_INDEXED_UNIFORM_CONSTANT,
    FORMULA_SPECIAL,
};

/* What any other instruction writes, starting at the register in bits 16 to 23. */
struct result_form {
    enum formula formula;
    bool uniform;
    uint8_t registers;  /* the most that it can write, unless one of the next three applies */
    uint8_t pair_bit;   /* if this bit is set, it writes two */
    uint8_t pair_forms; /* and also in these forms, one bit for each value of bits 9 to 11 */
    bool sized;         /* it has a size, as a load does */
    bool two_results;   /* it writes as many again, starting at the register in bits 64 to 71 */
};

/* Returns NULL for a compute capability that has no table. */
const struct family *family_find(unsigned major, unsigned minor);

/* Returns NULL for an operation that is not a known memory access. */
const struct memory_form *family_memory_form(const struct family *family, unsigned operation);
struct result_form family_result_form(const struct family *family, unsigned operation);
