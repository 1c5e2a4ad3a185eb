/* Encodes the few instructions that checks are made of. */
#include "rewrite/assembler.h"

#include "base/fatal.h"

#include <stdlib.h>

#define AT(first, value) ((bits)(uint64_t)(value) << (first))

enum { LONGEST_STALL_WITHOUT_YIELD = 11 };
enum { TRUTH_A = 0xf0, TRUTH_B = 0xcc, TRUTH_C = 0xaa }; /* the columns of LOP3's table */

static bool since_hopper(const struct family *family)
{
    return family->id >= HOPPER;
}

static unsigned uniform_zero(const struct family *family)
{
    return (1 << family->uniform_bits) - 1;
}

bits scheduled(bits instruction, unsigned schedule)
{
    unsigned stays = (schedule & 15) <= LONGEST_STALL_WITHOUT_YIELD;
    return with_field(instruction, SCHEDULE_AT, 21, (schedule | stays << 4) ^ SETS(0) ^ READS(0));
}

uint32_t emit_as_is(struct assembly *out, bits instruction)
{
    if (out->count == out->capacity) {
        out->capacity = 2 * out->capacity + 256;
        out->code = reallocarray(out->code, out->capacity, sizeof *out->code);
        out->places = reallocarray(out->places, out->capacity, sizeof *out->places);
        if (!out->code || !out->places)
            fatal("out of host memory");
    }
    out->code[out->count] = instruction;
    out->places[out->count] = out->place;
    return out->count++;
}

uint32_t emit(struct assembly *out, bits instruction, unsigned schedule)
{
    return emit_as_is(out, scheduled(instruction, schedule));
}

bits guarded(unsigned predicate, bits instruction)
{
    return with_field(instruction, GUARD_AT, 4, predicate);
}

/* A distance counts words from the next instruction. */
static bits with_distance(const struct family *family, bits instruction, int64_t instructions)
{
    int64_t words = instructions * (INSTRUCTION_BYTES / 4);
    if (!since_hopper(family))
        return with_field(instruction, 34, 48, words);
    return with_field(with_field(instruction, 16, 8, words), 34, 48, words >> 8);
}

void aim(struct assembly *out, uint32_t from, uint32_t to)
{
    out->code[from] = with_distance(out->family, out->code[from], (int64_t)to - from - 1);
}

int64_t branch_target(const struct family *family, bits instruction, uint32_t index)
{
    return (int64_t)index + 1 + branch_distance(instruction, since_hopper(family));
}

static bits plain(unsigned opcode)
{
    return opcode | AT(GUARD_AT, PT);
}

static bits with_second(unsigned operation, struct operand b)
{
    bits instruction = plain(operation | b.form << 9);
    if (b.form == CONSTANT(0).form)
        return instruction | AT(38, b.value);
    return instruction | AT(SECOND_AT, b.value) |
           AT(UNIFORM_OPERAND_BIT, b.form == UNIFORM(0).form);
}

static bits arithmetic(unsigned operation, unsigned to, unsigned a, struct operand b, unsigned c)
{
    return with_second(operation, b) | AT(RESULT_AT, to) | AT(FIRST_AT, a) | AT(THIRD_AT, c);
}

bits nothing(void)
{
    return plain(0x918);
}

bits branch(void)
{
    return plain(0x947) | AT(PREDICATE_AT, PT);
}

uint32_t emit_branch_if_any(struct assembly *out, unsigned predicate)
{
    if (since_hopper(out->family))
        return emit(out, guarded(predicate, branch()) | AT(32, 1) | AT(84, 1), STALL_BRANCH);
    emit(out, vote(RZ, predicate, predicate), STALL_FAR);
    return emit(out, guarded(predicate, branch()), STALL_BRANCH);
}

bits call(void)
{
    return plain(0x944) | AT(86, 1) | AT(PREDICATE_AT, PT);
}

bits fence(void)
{
    return plain(0x992) | AT(76, 11);
}

bits block_barrier(const struct family *family)
{
    return plain(0xb1d) | AT(80, family->id != TURING);
}

/* The pair holds an offset from the start of the kernel. */
bits return_to(const struct family *family, unsigned pair, uint32_t own_index)
{
    return with_distance(family,
                         plain(0x950) | AT(FIRST_AT, pair) | AT(86, 1) | AT(PREDICATE_AT, PT),
                         -(int64_t)own_index - 1);
}

bits move(unsigned to, struct operand from)
{
    return arithmetic(0x002, to, 0, from, 0) | AT(72, 0xf);
}

bits choose(unsigned to, unsigned if_true, struct operand if_false, unsigned predicate)
{
    return arithmetic(0x007, to, if_true, if_false, 0) | AT(PREDICATE_AT, predicate);
}

static bits carries(unsigned out, unsigned in)
{
    return AT(77, NOT | PT) | AT(PREDICATE_RESULT_AT, out) | AT(84, PT) | AT(PREDICATE_AT, in);
}

bits add(unsigned to, unsigned a, struct operand b)
{
    return arithmetic(0x010, to, a, b, RZ) | carries(PT, NOT | PT);
}

bits subtract(unsigned to, unsigned a, unsigned b, unsigned carry_out)
{
    return arithmetic(0x010, to, a, REGISTER(b), RZ) | AT(63, 1) | carries(carry_out, NOT | PT);
}

bits subtract_high(unsigned to, unsigned a, unsigned b, unsigned carry_in)
{
    return arithmetic(0x010, to, a, REGISTER(b), RZ) | AT(63, 1) | AT(74, 1) |
           carries(PT, carry_in);
}

static bits no_carries(void)
{
    return AT(PREDICATE_RESULT_AT, PT) | AT(PREDICATE_AT, NOT | PT);
}

bits multiply_add(unsigned to, unsigned a, uint32_t factor, unsigned addend)
{
    return arithmetic(0x024, to, a, NUMBER(factor), addend) | AT(73, 1) | no_carries();
}

bits multiply_add_wide(unsigned pair, unsigned a, uint32_t factor, unsigned addend_pair)
{
    return multiply_add_long(pair, a, NUMBER(factor), addend_pair) | AT(73, 1);
}

bits multiply_add_long(unsigned pair, unsigned a, struct operand factor, unsigned addend_pair)
{
    return arithmetic(0x025, pair, a, factor, addend_pair) | no_carries();
}

bits shift_right(unsigned to, unsigned from, unsigned count)
{
    return shift_right_by(to, from, NUMBER(count));
}

bits shift_right_by(unsigned to, unsigned from, struct operand count)
{
    return arithmetic(0x019, to, RZ, count, from) | AT(73, 3) | AT(76, 1) | AT(80, 1);
}

bits shift_left_by(unsigned to, unsigned from, struct operand count)
{
    return arithmetic(0x019, to, from, count, RZ) | AT(73, 3);
}

bits mask(unsigned to, unsigned a, struct operand b, unsigned c)
{
    unsigned truth = TRUTH_A & TRUTH_B & (c == RZ ? 0xff : TRUTH_C);
    return arithmetic(0x012, to, a, b, c) | AT(72, truth) | no_carries();
}

bits highest_bit(unsigned to, unsigned from)
{
    return arithmetic(0x100, to, 0, REGISTER(from), 0) | AT(PREDICATE_RESULT_AT, PT);
}

bits test(unsigned predicate, unsigned a, uint32_t bits_set, unsigned other)
{
    return arithmetic(0x012, RZ, a, NUMBER(bits_set), RZ) | AT(72, TRUTH_A & TRUTH_B) |
           AT(PREDICATE_RESULT_AT, predicate) | AT(PREDICATE_AT, other);
}

bits compare(unsigned predicate, unsigned a, enum comparison how, struct operand b,
             enum joint joint, unsigned other)
{
    return with_second(0x00c, b) | AT(FIRST_AT, a) | AT(68, PT) | AT(74, joint) | AT(76, how) |
           AT(PREDICATE_RESULT_AT, predicate) | AT(84, PT) | AT(PREDICATE_AT, other);
}

bits compare_high(unsigned predicate, unsigned a, enum comparison how, struct operand b,
                  unsigned other, unsigned low)
{
    return with_field(compare(predicate, a, how, b, AND, other), 68, 3, low) | AT(72, 1);
}

bits save_predicates(unsigned to, unsigned which)
{
    return arithmetic(0x003, to, RZ, NUMBER(which), 0);
}

bits restore_predicates(unsigned from, unsigned which)
{
    return arithmetic(0x004, 0, from, NUMBER(which), 0);
}

bits vote(unsigned lanes, unsigned any, unsigned predicate)
{
    return plain(0x806) | AT(RESULT_AT, lanes) | AT(72, 1) | AT(PREDICATE_RESULT_AT, any) |
           AT(PREDICATE_AT, predicate);
}

bits shuffle(unsigned to, unsigned from, unsigned lane)
{
    return plain(0x589) | AT(RESULT_AT, to) | AT(FIRST_AT, from) | AT(SECOND_AT, lane) |
           AT(40, 31) | AT(PREDICATE_RESULT_AT, PT);
}

bits read_special(unsigned to, enum special which)
{
    return plain(0x919) | AT(RESULT_AT, to) | AT(72, which);
}

bits to_uniform(const struct family *family, unsigned uniform, unsigned from)
{
    return plain(since_hopper(family) ? 0x2ca : 0x3c2) | AT(RESULT_AT, uniform) |
           AT(FIRST_AT, from) | AT(PREDICATE_RESULT_AT, PT);
}

bits move_uniform(unsigned uniform, struct operand from)
{
    return arithmetic(0x082, uniform, 0, from, 0);
}

bits from_uniform_predicate(unsigned predicate, unsigned from)
{
    enum { LAST_OF_TABLE = 1 << 4 }; /* its upper five bits */
    return plain(0x81c) | AT(67, 1) | AT(68, from) | AT(72, LAST_OF_TABLE) | AT(77, PT) |
           AT(PREDICATE_RESULT_AT, predicate) | AT(84, PT) | AT(PREDICATE_AT, PT);
}

static bits uniform_sum(const struct family *family, unsigned uniform, unsigned a, struct operand b)
{
    return arithmetic(0x090, uniform, a, b, uniform_zero(family)) | AT(UNIFORM_OPERAND_BIT, 1) |
           carries(PT, NOT | PT);
}

bits add_uniform(const struct family *family, unsigned uniform, unsigned from, int32_t addend)
{
    return uniform_sum(family, uniform, from, NUMBER(addend));
}

bits subtract_uniform(const struct family *family, unsigned uniform, unsigned a, unsigned b)
{
    return uniform_sum(family, uniform, a, REGISTER(b)) | AT(63, 1);
}

bits multiply_add_uniform(unsigned uniform, unsigned a, uint32_t factor, unsigned addend)
{
    return multiply_add(uniform, a, factor, addend) | 0x080 | AT(UNIFORM_OPERAND_BIT, 1);
}

bits halve_uniform(unsigned uniform, unsigned from)
{
    enum { URZ = 63 };
    return with_field(shift_right(uniform, from, 1) | 0x080, FIRST_AT, 8, URZ) |
           AT(UNIFORM_OPERAND_BIT, 1);
}

static bits sized(unsigned bytes)
{
    return AT(73, 2 + __builtin_ctz(bytes));
}

static bits addressed(unsigned opcode, unsigned base, int32_t offset)
{
    return with_field(plain(opcode) | AT(FIRST_AT, base) | AT(84, 1), 40, 24, offset);
}

/* Bits 77 to 80 have an access's order and scope. */
static bits ordered(const struct family *family, unsigned turing, unsigned later)
{
    return AT(72, 1) | AT(77, family->id == TURING ? turing : later);
}

bits load_constant(unsigned to, unsigned bytes, unsigned index, uint32_t offset)
{
    return plain(0xb82) | AT(RESULT_AT, to) | AT(FIRST_AT, index) | AT(38, offset) | sized(bytes);
}

bits load_uniform(unsigned uniform, unsigned index, uint32_t offset)
{
    return plain(0xabb) | AT(RESULT_AT, uniform) | AT(FIRST_AT, index) | AT(38, offset) | sized(4) |
           AT(UNIFORM_OPERAND_BIT, 1);
}

bits load_four_uniforms(unsigned uniform, uint32_t offset)
{
    return plain(0x7ac) | AT(RESULT_AT, uniform) | AT(FIRST_AT, RZ) | AT(37, offset) | sized(16) |
           AT(UNIFORM_OPERAND_BIT, 1);
}

bits load_global(const struct family *family, unsigned to, unsigned bytes, unsigned pair,
                 int32_t offset, bool strong)
{
    return addressed(0x381, pair, offset) | AT(RESULT_AT, to) | sized(bytes) |
           AT(PREDICATE_RESULT_AT, PT) | (strong ? ordered(family, 11, 10) : ordered(family, 7, 0));
}

bits store_global(const struct family *family, unsigned pair, int32_t offset, unsigned from)
{
    return addressed(0x386, pair, offset) | AT(SECOND_AT, from) | sized(16) |
           ordered(family, 11, 10);
}

bits atomic(const struct family *family, enum atomic kind, unsigned to, unsigned pair,
            int32_t offset, unsigned from)
{
    return addressed(0x3a8, pair, offset) | AT(RESULT_AT, to) | AT(SECOND_AT, from) |
           AT(PREDICATE_RESULT_AT, PT) | ordered(family, 10, 7) |
           (kind == ATOMIC_MAX_64 ? AT(73, 2) | AT(87, 2) : AT(87, kind == ATOMIC_OR_32 ? 6 : 0));
}

bits load_shared(unsigned to, unsigned address, int32_t offset)
{
    return with_field(plain(0x984) | AT(RESULT_AT, to) | AT(FIRST_AT, address) | sized(4), 40, 24,
                      offset);
}

bits store_shared(unsigned address, unsigned from)
{
    return plain(0x388) | AT(FIRST_AT, address) | AT(SECOND_AT, from) | sized(4);
}

bits spill(int32_t offset, unsigned bytes, unsigned from)
{
    return addressed(0x387, STACK_POINTER, offset) | AT(SECOND_AT, from) | sized(bytes);
}

bits unspill(unsigned to, unsigned bytes, int32_t offset)
{
    return addressed(0x983, STACK_POINTER, offset) | AT(RESULT_AT, to) | sized(bytes);
}
