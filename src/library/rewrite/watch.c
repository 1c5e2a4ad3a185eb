/* What a checked copy does for --checks=init and streams. It touches only the buffers in its own
 * map, so it can come before the verdict on the access. */
#include "rewrite/watch.h"

#include "rewrite/routine.h"

/* These return a branch to aim past what is then left out. */
static uint32_t skip_unless_any(struct assembly *out, unsigned predicate)
{
    condition(out, vote(RZ, FIRST, predicate));
    return emit(out, guarded(NOT | FIRST, branch()), STALL_BRANCH);
}

static uint32_t skip_unless_asked(struct assembly *out, const struct judge *judge, uint32_t what)
{
    emit(out, load_constant(G, 4, RZ, judge->header + offsetof(struct copy_header, watch)), SLOW);
    condition(out, test(FIRST, G, what, NOT | PT));
    return emit(out, guarded(NOT | FIRST, branch()), STALL_BRANCH);
}

static void keep_if_nonzero(struct assembly *out, unsigned predicate, unsigned word, unsigned other)
{
    condition(out, compare(predicate, word, UNEQUAL, REGISTER(RZ), AND, other));
}

/* Under FIRST, sets the predicate to whether the word at E plus the offset has the pattern. */
static void look_at(struct assembly *out, const struct judge *judge, int32_t offset, bool strong,
                    unsigned predicate, unsigned or_else)
{
    emit(out,
         guarded(FIRST, judge->kind == JUDGE_WATCH
                            ? load_global(out->family, G, 4, E, offset, strong)
                            : load_shared(G, E, offset)),
         SLOW);
    condition(out, guarded(FIRST, compare(predicate, G, EQUAL, NUMBER(ACCESS_UNWRITTEN_WORD), OR,
                                          or_else)));
}

/* The memory lies from B to C. One word can have the pattern by chance, so a neighbour has to have
 * it too, unless the word is the first or the last. */
static void grade_unwritten(struct assembly *out, const struct judge *judge)
{
    enum { WORD = 4, LOOKED_AT = 16, ROOM = A2 };
    alu(out, choose(G, JUDGE_SITE, REGISTER(RZ), GOES));
    alu(out, mask(E, LOW, NUMBER(-WORD), RZ));
    alu(out, move(F, REGISTER(HIGH)));
    alu(out, test(FOURTH, G, COPY_SITE_READS, NOT | PT));
    condition(out, test(FIRST, G, COPY_SITE_READS, NOT | PT));
    look_at(out, judge, 0, false, FOURTH, NOT | PT);
    uint32_t none = skip_unless_any(out, FOURTH);
    alu(out, subtract(G, C, LOW, PT));
    alu(out, subtract(ROOM, C, E, PT));
    alu(out, compare(FOURTH, LAST_BYTE, LESS, REGISTER(G), AND, FOURTH));
    for (int32_t offset = 0; offset < LOOKED_AT; offset += WORD) {
        condition(out, compare(FIRST, LAST_BYTE, GREATER_EQUAL, NUMBER(offset), AND, FOURTH));
        look_at(out, judge, offset, true, FOURTH, NOT | PT);
    }
    alu(out, subtract(G, E, B, PT));
    alu(out, compare(FIRST, LAST_BYTE, LESS, NUMBER(WORD), AND, FOURTH));
    alu(out, compare(FIRST, G, GREATER_EQUAL, NUMBER(WORD), AND, FIRST));
    condition(out, compare(FIRST, ROOM, GREATER_EQUAL, NUMBER(2 * WORD), AND, FIRST));
    look_at(out, judge, -WORD, true, FOURTH, NOT | PT);
    look_at(out, judge, WORD, true, FOURTH, FOURTH);
    alu(out, choose(LEVEL, RZ, NUMBER(COPY_UNWRITTEN), NOT | FOURTH));
    aim(out, none, out->count);
}

/* Leaves the low word of the pair's quotient. */
static void divide(struct assembly *out, unsigned to, unsigned pair, uint32_t power_of_two)
{
    unsigned count = __builtin_ctz(power_of_two);
    alu(out, shift_right(to, pair, count));
    alu(out, multiply_add(to, pair + 1, 1U << (32 - count), to));
}

/* As footprint_bit does. Leaves the offset in B, the part in D, and in FOURTH if it is sampled. */
static void sample(struct assembly *out)
{
    enum { SHIFT = G };
    alu(out, move(A, NUMBER(1)));
    alu(out, subtract(C, C, B, FIRST));
    alu(out, subtract_high(D, D, B2, FIRST));
    alu(out, subtract(C, C, A, FIRST));
    alu(out, subtract_high(D, D, RZ, FIRST));
    divide(out, C, C, FOOTPRINT_BITS);
    alu(out, multiply_add(C, C, 2, A));
    emit(out, highest_bit(SHIFT, C), SLOW);
    alu(out, subtract(B, LOW, B, FIRST));
    alu(out, subtract_high(B2, HIGH, B2, FIRST));
    divide(out, C, B, FOOTPRINT_LINE);
    alu(out, shift_right_by(D, C, REGISTER(SHIFT)));
    alu(out, multiply_add(A, D, FOOTPRINT_SPREAD, RZ));
    alu(out, shift_right(A, A, FOOTPRINT_SPREAD_SHIFT));
    alu(out, subtract(A, C, A, PT));
    alu(out, shift_right_by(A2, A, REGISTER(SHIFT)));
    alu(out, shift_left_by(A2, A2, REGISTER(SHIFT)));
    condition(out, compare(FOURTH, A, EQUAL, REGISTER(A2), AND, GOES));
}

static void change(struct assembly *out, unsigned predicate, enum atomic kind, unsigned pair,
                   size_t offset, unsigned from)
{
    emit(out, guarded(predicate, atomic(out->family, kind, G, pair, (int32_t)offset, from)), SLOW);
}

/* Under FOURTH, sets the bits of A in a footprint, by the pair C. A stale load costs an atomic. */
static void set_bits(struct assembly *out)
{
    enum { AT = offsetof(struct access_footprint, bytes) };
    emit(out, guarded(FOURTH, load_global(out->family, G, 4, C, AT, false)), SLOW);
    alu(out, mask(G, G, REGISTER(A), RZ));
    condition(out, compare(FIRST, G, UNEQUAL, REGISTER(A), AND, FOURTH));
    change(out, FIRST, ATOMIC_OR_32, C, AT, A);
}

static void add_if_early(struct assembly *out, const struct judge *judge)
{
    emit(out, load_constant(B, 8, RZ, judge->watch + offsetof(struct copy_watch, early)), SLOW);
    keep_if_nonzero(out, FOURTH, B2, FOURTH);
    emit(out, guarded(FOURTH, load_global(out->family, A2, 4, B, 0, true)), SLOW);
    keep_if_nonzero(out, FOURTH, A2, FOURTH);
    uint32_t none = skip_unless_any(out, FOURTH);
    change(out, FOURTH, ATOMIC_ADD_32, B, offsetof(struct access_early, accesses), A2);
    emit(out, load_constant(A2, 4, RZ, judge->watch + offsetof(struct copy_watch, early_offset)),
         SLOW | WAITS(1));
    condition(out, multiply_add_long(C, A2, NUMBER(1), C));
    set_bits(out);
    aim(out, none, out->count);
}

/* An atomic counts as a read, since two of them do not race. */
static void add_to_footprint(struct assembly *out, const struct judge *judge)
{
    enum { UPDATES = COPY_SITE_READS | COPY_SITE_WRITES };
    emit(out, load_constant(E, 8, RZ, judge->watch + offsetof(struct copy_watch, footprints)),
         SLOW);
    alu(out, multiply_add_long(E, A, NUMBER(COPY_FOOTPRINT_SCALE), E));
    sample(out);
    uint32_t none = skip_unless_any(out, FOURTH);
    alu(out, move(A, NUMBER(2)));
    alu(out, shift_left_by(A, A, REGISTER(LAST_BYTE)));
    alu(out, add(A, A, NUMBER(-1)));
    alu(out, mask(A2, B, NUMBER(31), RZ));
    alu(out, shift_left_by(A, A, REGISTER(A2)));
    alu(out, shift_right(C, B, 5));
    alu(out, mask(C, C, NUMBER(FOOTPRINT_LINE / 32 - 1), RZ));
    alu(out, multiply_add(C, D, FOOTPRINT_LINE / 32, C));
    alu(out, test(FIRST, JUDGE_SITE, COPY_SITE_READS, NOT | PT));
    alu(out, choose(A2, RZ, NUMBER(FOOTPRINT_WRITTEN * FOOTPRINT_WORDS), FIRST));
    alu(out, add(C, C, REGISTER(A2)));
    condition(out, multiply_add_long(C, C, NUMBER(sizeof(uint32_t)), E));
    set_bits(out);
    alu(out, mask(A2, JUDGE_SITE, NUMBER(UPDATES), RZ));
    condition(out, compare(FIRST, A2, EQUAL, NUMBER(UPDATES), AND, FOURTH));
    change(out, FIRST, ATOMIC_OR_32, E, offsetof(struct access_footprint, has_atomics), A);
    add_if_early(out, judge);
    aim(out, none, out->count);
}

void watch_emit(struct assembly *out, const struct judge *judge)
{
    alu(out, move(LEVEL, REGISTER(RZ)));
    if (judge->kind == JUDGE_WATCH_SHARED) {
        alu(out, move(B, NUMBER(out->family->shared_start)));
        alu(out, move(C, REGISTER(HIGH)));
        grade_unwritten(out, judge);
        return;
    }
    search(out, judge->watch + offsetof(struct copy_watch, map),
           judge->watch + sizeof(struct copy_watch));
    keep_if_nonzero(out, GOES, JUDGE_SITE, THIRD);
    uint32_t skip = skip_unless_asked(out, judge, COPY_WATCH_LOADS);
    grade_unwritten(out, judge);
    aim(out, skip, out->count);
    skip = skip_unless_asked(out, judge, COPY_WATCH_FOOTPRINTS);
    add_to_footprint(out, judge);
    aim(out, skip, out->count);
}
