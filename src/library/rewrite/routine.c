/* What the parts of a judge share. */
#include "rewrite/routine.h"

void alu(struct assembly *out, bits instruction)
{
    emit(out, instruction, (out->family->id & BLACKWELL ? STALL_FAR : STALL_MEMORY) | WAITS(1));
}

void condition(struct assembly *out, bits instruction)
{
    emit(out, instruction, STALL_FAR | WAITS(1));
}

/* SECOND says that the map is in global memory. */
static void load_from_map(struct assembly *out, unsigned to, unsigned pair, uint32_t offset)
{
    emit(out, guarded(SECOND, load_global(out->family, to, 8, pair, (int32_t)offset, false)), SLOW);
    emit(out, guarded(NOT | SECOND, load_constant(to, 8, pair, offset)), SLOW);
}

void search(struct assembly *out, uint32_t larger, uint32_t map)
{
    enum { EDGE = sizeof(uint64_t), EDGES = offsetof(struct copy_map, edges) };
    emit(out, load_constant(A, 8, RZ, larger), SLOW);
    condition(out, compare(SECOND, A2, UNEQUAL, REGISTER(RZ), AND, PT));
    condition(out, compare(SECOND, A, UNEQUAL, REGISTER(RZ), OR, SECOND));
    alu(out, guarded(NOT | SECOND, move(A, NUMBER(map))));
    load_from_map(out, B, A, offsetof(struct copy_map, count));

    uint32_t halve = out->count;
    alu(out, shift_right(B2, B, 1));
    condition(out, multiply_add_wide(C, B2, EDGE, A));
    load_from_map(out, E, C, EDGES);
    emit(out, subtract(B, B, B2, PT), STALL_ALU);
    emit(out, compare(THIRD, B, GREATER, NUMBER(1), AND, PT), STALL_BOARD);
    alu(out, compare(FIRST, LOW, GREATER_EQUAL, REGISTER(E), AND, PT));
    alu(out, compare_high(FIRST, HIGH, GREATER_EQUAL, REGISTER(F), PT, FIRST));
    emit(out, choose(A, C, REGISTER(A), FIRST), STALL_BOARD);
    emit(out, choose(A2, D, REGISTER(A2), FIRST), STALL_CHAIN);
    aim(out, emit(out, guarded(THIRD, branch()), STALL_BRANCH), halve);

    load_from_map(out, B, A, EDGES);
    load_from_map(out, C, A, EDGES + EDGE);
    condition(out, test(THIRD, A, EDGE, NOT | PT));
}
