/* Encodes the few instructions that checks are made of. Each function returns one without its
 * schedule, which `emit` adds. tests/rewriter holds them against NVIDIA's disassembler. */
#pragma once

#include "common/instruction.h"

typedef unsigned __int128 bits;

enum { RZ = ZERO_REGISTER, PT = TRUE_PREDICATE, NOT = 8, STACK_POINTER = 1, NO_SCOREBOARD = 7 };

/* Where an instruction has its fields. */
enum {
    GUARD_AT = 12,
    RESULT_AT = 16,
    FIRST_AT = 24,
    SECOND_AT = 32,
    THIRD_AT = 64,
    PREDICATE_RESULT_AT = 81,
    PREDICATE_AT = 87,
    SCHEDULE_AT = 105,
    SETS_AT = 110,
    READS_AT = 113,
    WAITS_AT = 116,
    REUSE_AT = 122,
};

static inline unsigned field(bits instruction, unsigned first, unsigned count)
{
    return (uint64_t)(instruction >> first) & ((UINT64_C(1) << count) - 1);
}

static inline bits with_field(bits instruction, unsigned first, unsigned count, uint64_t value)
{
    bits mask = (((bits)1 << count) - 1) << first;
    return (instruction & ~mask) | ((bits)value << first & mask);
}

/* The second operand, which need not be a register. */
struct operand {
    unsigned form;
    uint32_t value;
};
#define REGISTER(number) ((struct operand){1, number})
#define NUMBER(value) ((struct operand){4, (uint32_t)(value)})
#define CONSTANT(offset) ((struct operand){5, (uint32_t)(offset)}) /* in bank 0 */
#define UNIFORM(number) ((struct operand){6, number})

/* A schedule is a stall, and any of the three after it. A result is ready after STALL_ALU cycles,
 * but a predicate takes longer to reach a guard or a branch, and so does a uniform register. */
enum {
    STALL_BOARD = 2,
    STALL_CHAIN = 4,
    STALL_BRANCH = 5,
    STALL_ALU = 6,
    STALL_MEMORY = 8,
    STALL_FAR = 13
};
enum { ALL_SCOREBOARDS = 0x3f };
#define SETS(scoreboard) (((scoreboard) ^ NO_SCOREBOARD) << 5)  /* until its result is written */
#define READS(scoreboard) (((scoreboard) ^ NO_SCOREBOARD) << 8) /* until its operands are read */
#define WAITS(mask) ((mask) << 11)

struct assembly {
    const struct family *family;
    bits *code;
    uint32_t
        *places; /* for each instruction, the index in the original that a thread has reached */
    uint32_t count, capacity, place;
};

/* These return the instruction's index. The second keeps the instruction's own schedule. */
uint32_t emit(struct assembly *out, bits instruction, unsigned schedule);
uint32_t emit_as_is(struct assembly *out, bits instruction);

/* All of a warp's active threads branch, or none. If they do, the predicate is lost. */
uint32_t emit_branch_if_any(struct assembly *out, unsigned predicate);

bits scheduled(bits instruction, unsigned schedule);
bits guarded(unsigned predicate, bits instruction);

/* Points the branch or call at `from` to `to`. */
void aim(struct assembly *out, uint32_t from, uint32_t to);

/* In instructions, from the one after a relative branch or call. */
static inline int64_t branch_distance(bits instruction, bool since_hopper)
{
    uint32_t words = field(instruction, 34, 32);
    if (since_hopper)
        words = words << 8 | field(instruction, 16, 8);
    return (int32_t)words / (INSTRUCTION_BYTES / 4);
}

/* The index that a relative branch or call at `index` leads to. */
int64_t branch_target(const struct family *family, bits instruction, uint32_t index);

enum comparison { LESS = 1, EQUAL, LESS_EQUAL, GREATER, UNEQUAL, GREATER_EQUAL };
enum joint { AND, OR };
enum special {
    LANE,
    THREAD_X = 0x21,
    THREAD_Y,
    THREAD_Z,
    BLOCK_X = 0x25,
    BLOCK_Y,
    BLOCK_Z,
    RANK_IN_CLUSTER = 0x88
};
enum atomic { ATOMIC_ADD_32, ATOMIC_OR_32, ATOMIC_MAX_64 };

bits nothing(void);
bits branch(void);
bits call(void);
bits fence(void);
bits block_barrier(const struct family *family);
bits return_to(const struct family *family, unsigned pair, uint32_t own_index);

bits move(unsigned to, struct operand from);
bits choose(unsigned to, unsigned if_true, struct operand if_false, unsigned predicate);
bits add(unsigned to, unsigned a, struct operand b);
bits subtract(unsigned to, unsigned a, unsigned b, unsigned carry_out);
bits subtract_high(unsigned to, unsigned a, unsigned b, unsigned carry_in);
bits multiply_add(unsigned to, unsigned a, uint32_t factor, unsigned addend);
bits multiply_add_wide(unsigned pair, unsigned a, uint32_t factor,
                       unsigned addend_pair); /* signed */
bits multiply_add_long(unsigned pair, unsigned a, struct operand factor,
                       unsigned addend_pair); /* unsigned */
bits shift_right(unsigned to, unsigned from, unsigned count);
bits shift_right_by(unsigned to, unsigned from, struct operand count);
bits shift_left_by(unsigned to, unsigned from, struct operand count);
bits mask(unsigned to, unsigned a, struct operand b, unsigned c); /* a & b & c */
bits highest_bit(unsigned to, unsigned from);

/* predicate = (a & bits) != 0 || other */
bits test(unsigned predicate, unsigned a, uint32_t bits_set, unsigned other);

/* Unsigned. The second finishes a 64-bit comparison whose low words gave `low`. */
bits compare(unsigned predicate, unsigned a, enum comparison how, struct operand b,
             enum joint joint, unsigned other);
bits compare_high(unsigned predicate, unsigned a, enum comparison how, struct operand b,
                  unsigned other, unsigned low);

bits save_predicates(unsigned to, unsigned which);
bits restore_predicates(unsigned from, unsigned which);
bits vote(unsigned lanes, unsigned any, unsigned predicate);
bits shuffle(unsigned to, unsigned from, unsigned lane);
bits read_special(unsigned to, enum special which);

bits to_uniform(const struct family *family, unsigned uniform, unsigned from);
bits move_uniform(unsigned uniform, struct operand from);
bits from_uniform_predicate(unsigned predicate, unsigned from);
bits add_uniform(const struct family *family, unsigned uniform, unsigned from, int32_t addend);
bits subtract_uniform(const struct family *family, unsigned uniform, unsigned a, unsigned b);
bits multiply_add_uniform(unsigned uniform, unsigned a, uint32_t factor, unsigned addend);
bits halve_uniform(unsigned uniform, unsigned from);                  /* Hopper */
bits load_uniform(unsigned uniform, unsigned index, uint32_t offset); /* Hopper, from bank 0 */
bits load_four_uniforms(unsigned uniform, uint32_t offset);           /* Blackwell, from bank 0 */

/* `bytes` is 4, 8 or 16. Global memory is read and written past the caches if `strong`. */
bits load_constant(unsigned to, unsigned bytes, unsigned index, uint32_t offset);
bits load_global(const struct family *family, unsigned to, unsigned bytes, unsigned pair,
                 int32_t offset, bool strong);
bits store_global(const struct family *family, unsigned pair, int32_t offset, unsigned from);
bits atomic(const struct family *family, enum atomic kind, unsigned to, unsigned pair,
            int32_t offset, unsigned from);
bits load_shared(unsigned to, unsigned address, int32_t offset);
bits store_shared(unsigned address, unsigned from);
bits spill(int32_t offset, unsigned bytes, unsigned from);
bits unspill(unsigned to, unsigned bytes, int32_t offset);
