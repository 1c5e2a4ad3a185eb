/* The code that decides about an access which is not plainly fine, and records a bad one.
 *
 * It is entered from divergent code, and the compiler's barriers and uniform registers are not its
 * to use. So it is written here and not in CUDA, and every branch in it takes all threads along. */
#include "rewrite/judge.h"

#include "rewrite/routine.h"
#include "rewrite/tensor_map.h"
#include "rewrite/watch.h"

enum { BYTE_MASK = (1 << COPY_SITE_ALIGNMENT_AT) - 1 };

static void load_address(struct assembly *out, unsigned pair, uint64_t address)
{
    alu(out, move(pair, NUMBER(address)));
    alu(out, move(pair + 1, NUMBER(address >> 32)));
}

static int32_t saved_at(unsigned pair)
{
    return -CALLER_STACK_BYTES - 8 - 4 * (int32_t)(pair - A);
}

/* Leaves the misaligned bits in G. A copy that fills up with zeros has their number there. */
static void read_alignment(struct assembly *out)
{
    alu(out, shift_right(G, JUDGE_SITE, COPY_SITE_ALIGNMENT_AT));
    alu(out, mask(G, G, NUMBER(BYTE_MASK), LOW));
    condition(out, test(FIRST, JUDGE_SITE, COPY_SITE_FILLS, NOT | PT));
    alu(out, guarded(FIRST, subtract(LOW, LOW, G, PT)));
    alu(out, guarded(FIRST, subtract(LAST_BYTE, LAST_BYTE, G, PT)));
    alu(out, guarded(FIRST, move(G, REGISTER(RZ))));
}

/* Moves the pair `edge` to `other` where that is `how` it. */
static void narrow(struct assembly *out, unsigned edge, enum comparison how, unsigned other)
{
    alu(out, compare(FIRST, other, how, REGISTER(edge), AND, PT));
    alu(out, compare_high(FIRST, other + 1, how, REGISTER(edge + 1), SECOND, FIRST));
    alu(out, choose(edge, other, REGISTER(edge), FIRST));
    alu(out, choose(edge + 1, other + 1, REGISTER(edge + 1), FIRST));
}

/* Narrows an interval of the arena to what is mapped in the address's unit, and forbids the rest.
 */
static void look_at_mappings(struct assembly *out, const struct judge *judge)
{
    enum { PAGE_BITS = 21, UNIT_PAGES = ACCESS_UNIT_BYTES >> PAGE_BITS, PRECISION = 39 };
    alu(out, choose(A, B, REGISTER(RZ), THIRD));
    alu(out, choose(A, A, REGISTER(RZ), GOES));
    condition(out, test(SECOND, A, 1, NOT | PT));
    condition(out, vote(RZ, FIRST, SECOND));
    uint32_t none = emit(out, guarded(NOT | FIRST, branch()), STALL_BRANCH);
    alu(out, shift_right(A, LOW, PAGE_BITS));
    alu(out, multiply_add(A, HIGH, 1 << (32 - PAGE_BITS), A));
    alu(out, multiply_add_wide(A, A, (UINT64_C(1) << PRECISION) / UNIT_PAGES + 1, RZ));
    alu(out, shift_right(A, A2, PRECISION - 32));
    alu(out, mask(A, A, NUMBER(ACCESS_UNITS - 1), RZ));
    load_address(out, E, judge->request->mailbox + offsetof(struct copy_mailbox, mapped));
    alu(out, multiply_add_wide(A, A, 2 * sizeof(uint64_t), E));
    emit(out, guarded(SECOND, load_global(out->family, E, 8, A, 0, true)), SLOW);
    emit(out, guarded(SECOND, load_global(out->family, A, 8, A, 8, true)), SLOW | WAITS(1));
    narrow(out, B, GREATER, E);
    narrow(out, C, LESS, A);
    alu(out, compare(FIRST, LOW, GREATER_EQUAL, REGISTER(B), AND, PT));
    alu(out, compare_high(THIRD, HIGH, GREATER_EQUAL, REGISTER(B2), THIRD, FIRST));
    alu(out, compare(FIRST, LOW, LESS, REGISTER(C), AND, PT));
    condition(out, compare_high(THIRD, HIGH, LESS, REGISTER(D), THIRD, FIRST));
    aim(out, none, out->count);
}

/* Leaves in LEVEL how bad the access is, or 0. */
static void grade(struct assembly *out)
{
    alu(out, subtract(A, C, LOW, FIRST));
    alu(out, subtract_high(A2, D, HIGH, FIRST));
    alu(out, compare(FIRST, A, GREATER, REGISTER(LAST_BYTE), AND, PT));
    alu(out, compare_high(FIRST, A2, GREATER, REGISTER(RZ), THIRD, FIRST));
    alu(out, add(A, A, NUMBER(-1)));
    alu(out, subtract(A2, LOW, B, PT));
    alu(out, compare(SECOND, A, LESS, REGISTER(A2), AND, PT));
    alu(out, choose(A, A, REGISTER(A2), SECOND));
    emit(out, highest_bit(LEVEL, A), SLOW);
    alu(out, add(LEVEL, LEVEL, NUMBER(COPY_OUTSIDE + 1)));
    alu(out, compare(SECOND, G, EQUAL, REGISTER(RZ), AND, PT));
    alu(out, choose(LEVEL, LEVEL, NUMBER(COPY_PARTLY_OUTSIDE), NOT | THIRD));
    alu(out, choose(LEVEL, LEVEL, REGISTER(RZ), NOT | FIRST));
    alu(out, choose(LEVEL, LEVEL, NUMBER(COPY_MISALIGNED), SECOND));
    alu(out, choose(LEVEL, LEVEL, REGISTER(RZ), GOES));
}

static void read_view(struct assembly *out, unsigned to, unsigned bytes, size_t offset)
{
    emit(out, load_constant(to, bytes, G, offset), SLOW);
}

/* Takes the offset in A to one in its row, and narrows the interval to what the view has of that.
 */
static void narrow_to_row(struct assembly *out, size_t level)
{
    read_view(out, A2, 4, level + offsetof(struct view_level, inverse));
    alu(out, multiply_add_long(E, A, REGISTER(A2), RZ));
    read_view(out, A2, 4, level + offsetof(struct view_level, stride));
    alu(out, compare(SECOND, A2, UNEQUAL, REGISTER(RZ), AND, SECOND));
    alu(out, multiply_add_long(E, F, REGISTER(A2), RZ));
    alu(out, subtract(A, A, E, PT));
    alu(out, compare(FIRST, A, LESS, REGISTER(A2), AND, PT)); /* the quotient can be one short */
    alu(out, subtract(E, A, A2, PT));
    alu(out, choose(A, A, REGISTER(E), FIRST));
    alu(out, subtract(E, LOW, A, FIRST));
    alu(out, subtract_high(F, HIGH, RZ, FIRST));
    narrow(out, B, GREATER, E);
    read_view(out, A2, 4, level + offsetof(struct view_level, width));
    alu(out, multiply_add_long(E, A2, NUMBER(1), E));
    narrow(out, C, LESS, E);
}

/* For an access that the map allows, as view_holds does. The interval stays fit for the cache. */
static void grade_view(struct assembly *out)
{
    emit(out, unspill(G, 4, JUDGE_VIEW_AT), SLOW);
    alu(out, compare(SECOND, G, UNEQUAL, REGISTER(RZ), AND, PT));
    read_view(out, E, 8, offsetof(struct view_bounds, end));
    narrow(out, C, LESS, E);
    read_view(out, E, 8, offsetof(struct view_bounds, begin));
    narrow(out, B, GREATER, E);
    alu(out, subtract(A, LOW, E, PT));
    for (size_t i = 0; i < VIEW_LEVELS; i++)
        narrow_to_row(out, offsetof(struct view_bounds, levels) + i * sizeof(struct view_level));
    alu(out, multiply_add_long(E, LAST_BYTE, NUMBER(1), LOW));
    alu(out, compare(FIRST, LOW, GREATER_EQUAL, REGISTER(B), AND, PT));
    alu(out, compare_high(SECOND, HIGH, GREATER_EQUAL, REGISTER(B2), PT, FIRST));
    alu(out, compare(FIRST, E, LESS, REGISTER(C), AND, PT));
    alu(out, compare_high(SECOND, F, LESS, REGISTER(D), SECOND, FIRST));
    alu(out, choose(A, RZ, REGISTER(JUDGE_SITE), SECOND));
    alu(out, compare(FIRST, LEVEL, EQUAL, REGISTER(RZ), AND, PT));
    alu(out, compare(FIRST, A, UNEQUAL, REGISTER(RZ), AND, FIRST));
    read_view(out, A2, 4, offsetof(struct view_bounds, number));
    alu(out, multiply_add(A2, A2, 1 << 8, LAST_BYTE));
    alu(out, choose(LAST_BYTE, A2, REGISTER(LAST_BYTE), FIRST));
    alu(out, choose(LEVEL, LEVEL, NUMBER(COPY_OUTSIDE_VIEW), NOT | FIRST));
}

static void read_descriptor(struct assembly *out, unsigned predicate, unsigned to, size_t offset)
{
    emit(out, guarded(predicate, load_global(out->family, to, 4, LOW, (int32_t)offset, true)),
         SLOW | WAITS(1));
}

/* Leaves in E the last element of the dimension that the copy touches, and in F the last that there
 * is. SECOND stays only if it touches any. FIRST says that the tensor has this dimension. */
static void clip_box(struct assembly *out, unsigned dimension)
{
    size_t box = offsetof(struct tensor_map, box) + dimension;
    condition(out, compare(FIRST, LAST_BYTE, GREATER, NUMBER(dimension), AND, PT));
    emit(out, guarded(FIRST, unspill(E, 4, JUDGE_COORDINATES_AT + 4 * (int32_t)dimension)), SLOW);
    read_descriptor(out, FIRST, F, offsetof(struct tensor_map, last) + 4 * (size_t)dimension);
    read_descriptor(out, FIRST, G, box / 4 * 4);
    alu(out, shift_right(G, G, box % 4 * 8));
    alu(out, mask(G, G, NUMBER(UINT8_MAX), RZ));
    alu(out, add(E, E, REGISTER(G)));
    alu(out, add(G, G, REGISTER(F)));
    alu(out, guarded(FIRST, compare(SECOND, E, LESS_EQUAL, REGISTER(G), AND, SECOND)));
    alu(out, compare(THIRD, E, LESS, REGISTER(F), AND, PT));
    alu(out, choose(E, E, REGISTER(F), THIRD));
}

/* Adds E times G to the pair B, and F times G to the pair C. */
static void add_steps(struct assembly *out)
{
    alu(out, guarded(FIRST, multiply_add_long(B, E, REGISTER(G), B)));
    alu(out, guarded(FIRST, multiply_add_long(C, F, REGISTER(G), C)));
}

/* Replaces the address of a descriptor with that of its tensor. Leaves on the stack the last bytes
 * of the copy and of the whole tensor. A copy sits out if it touches nothing, or not one dense box.
 */
static void measure_tensor(struct assembly *out)
{
    condition(out, compare(SECOND, LAST_BYTE, UNEQUAL, REGISTER(RZ), AND, PT));
    uint32_t is_range = emit(out, guarded(NOT | SECOND, branch()), STALL_BRANCH);
    load_address(out, B, 0);
    load_address(out, C, 0);
    for (unsigned dimension = 1; dimension < TENSOR_MAP_RANK; dimension++) {
        clip_box(out, dimension);
        read_descriptor(out, FIRST, G,
                        offsetof(struct tensor_map, strides) + 4 * (size_t)(dimension - 1));
        add_steps(out);
    }
    for (unsigned sum = B; sum <= C; sum += 2) {
        alu(out, move(G, REGISTER(sum + 1)));
        alu(out, multiply_add_long(sum, sum, NUMBER(TENSOR_MAP_STRIDE_UNIT), RZ));
        alu(out, multiply_add(sum + 1, G, TENSOR_MAP_STRIDE_UNIT, sum + 1));
    }
    clip_box(out, 0);
    alu(out, add(E, E, NUMBER(1)));
    alu(out, add(F, F, NUMBER(1)));
    read_descriptor(out, PT, A, offsetof(struct tensor_map, format));
    read_descriptor(out, PT, A2, offsetof(struct tensor_map, steps));
    alu(out, test(THIRD, A, TENSOR_MAP_INTERLEAVED, NOT | PT));
    alu(out, test(THIRD, A2, TENSOR_MAP_STEPS, THIRD));
    alu(out, choose(A2, RZ, REGISTER(JUDGE_SITE), THIRD));
    alu(out, compare(GOES, A2, UNEQUAL, REGISTER(RZ), AND, SECOND));
    alu(out, shift_right(A, A, TENSOR_MAP_TYPE_AT));
    alu(out, mask(A, A, NUMBER(TENSOR_MAP_TYPES - 1), RZ));
    alu(out, move(G, REGISTER(RZ)));
    for (unsigned type = 0; type < TENSOR_MAP_TYPES; type++) {
        alu(out, compare(SECOND, A, UNEQUAL, NUMBER(type), AND, PT));
        alu(out, choose(G, G, NUMBER(tensor_map_element_bytes(type)), SECOND));
    }
    add_steps(out);
    emit(out, load_global(out->family, A, 8, LOW, 0, true), SLOW);
    alu(out, move(LOW, REGISTER(A)));
    alu(out, move(HIGH, REGISTER(A2)));
    alu(out, move(E, NUMBER(1)));
    alu(out, multiply_add_wide(A, E, UINT32_MAX, A));
    for (unsigned sum = B; sum <= C; sum += 2) {
        alu(out, multiply_add_long(E, sum, NUMBER(1), A));
        alu(out, add(F, F, REGISTER(sum + 1)));
        emit(out, spill(sum == B ? JUDGE_LAST_AT : JUDGE_WHOLE_AT, 8, E), STALL_BOARD | READS(0));
    }
    aim(out, is_range, out->count);
}

/* Leaves in the predicate whether the address on the stack is in the allowed interval too. */
static void compare_with_end(struct assembly *out, unsigned predicate, int32_t at)
{
    emit(out, unspill(E, 8, at), SLOW | WAITS(1));
    alu(out, compare(predicate, E, LESS, REGISTER(C), AND, PT));
    alu(out, compare_high(predicate, F, LESS, REGISTER(D), THIRD, predicate));
}

/* Like `grade`. It cuts a bad copy down to the part from its first forbidden byte on. */
static void grade_bulk(struct assembly *out)
{
    compare_with_end(out, FOURTH, JUDGE_WHOLE_AT);
    compare_with_end(out, FIRST, JUDGE_LAST_AT);
    alu(out, choose(LEVEL, RZ, NUMBER(COPY_OUTSIDE), NOT | GOES));
    alu(out, choose(LEVEL, LEVEL, REGISTER(RZ), NOT | FIRST));
    alu(out, compare(SECOND, LEVEL, UNEQUAL, REGISTER(RZ), AND, THIRD));
    alu(out, choose(LOW, C, REGISTER(LOW), SECOND));
    alu(out, choose(HIGH, D, REGISTER(HIGH), SECOND));
    alu(out, subtract(E, E, LOW, SECOND));
    alu(out, subtract_high(F, F, HIGH, SECOND));
    alu(out, compare(SECOND, E, LESS, NUMBER(UINT16_MAX), AND, PT));
    alu(out, compare(SECOND, F, EQUAL, REGISTER(RZ), AND, SECOND));
    alu(out, choose(LAST_BYTE, E, NUMBER(UINT16_MAX), SECOND));
}

static void grade_shared(struct assembly *out)
{
    alu(out, compare(FIRST, LOW, LESS, REGISTER(HIGH), AND, PT));
    alu(out, move(LEVEL, NUMBER(COPY_PARTLY_OUTSIDE)));
    alu(out, choose(LEVEL, LEVEL, NUMBER(COPY_OUTSIDE), FIRST));
    alu(out, choose(LEVEL, LEVEL, REGISTER(RZ), GOES));
}

/* An interval is of no use if its bounds would wrap around once an offset is taken from them. */
static void fill_cache(struct assembly *out, const struct judge *judge)
{
    static const uint8_t sources[CACHE_REGISTERS] = {B2, B, C};
    alu(out, compare(FIRST, B2, EQUAL, REGISTER(HIGH), AND, PT));
    alu(out, choose(B, B, REGISTER(RZ), FIRST));
    alu(out, compare(FIRST, D, EQUAL, REGISTER(HIGH), AND, PT));
    alu(out, choose(C, C, NUMBER(UINT32_MAX), FIRST));
    alu(out, compare(FIRST, C, GREATER_EQUAL, NUMBER(judge->highest_end), AND, GOES));
    alu(out, compare(FIRST, B, LESS_EQUAL, NUMBER(judge->lowest_first - 1), AND, FIRST));
    condition(out, compare(FIRST, LEVEL, EQUAL, REGISTER(RZ), AND, FIRST));
    condition(out, vote(A, SECOND, FIRST));
    emit(out, highest_bit(A, A), SLOW);
    emit(out, shuffle(B2, HIGH, A), SLOW | WAITS(1));
    emit(out, shuffle(B, B, A), SLOW);
    emit(out, shuffle(C, C, A), SLOW);
    condition(out, choose(B2, B2, NUMBER(CACHE_EMPTY), SECOND));
    for (unsigned i = 0; i < CACHE_REGISTERS; i++)
        emit(out, to_uniform(out->family, judge->cache + i, sources[i]),
             out->family->id >= HOPPER ? STALL_BOARD : SLOW);
}

/* Of the threads with FIRST, leaves SECOND in those that are the worst yet, and a number in F. */
static void claim_record(struct assembly *out, const struct judge *judge)
{
    enum { SPREAD = 40503 }; /* odd, and far from the few thousand sites of a kernel */
    emit(out, load_constant(D, 4, RZ, judge->header + offsetof(struct copy_header, ticket)), SLOW);
    alu(out, move(C, REGISTER(LEVEL)));
    alu(out, shift_right(A, JUDGE_SITE, COPY_SITE_INDEX_AT));
    alu(out, multiply_add(A, D, SPREAD, A));
    if (judge->kind >= JUDGE_WATCH)
        alu(out, add(A, A, NUMBER(COPY_SEEN / 2)));
    alu(out, mask(A, A, NUMBER(COPY_SEEN - 1), RZ));
    load_address(out, B, judge->request->scratch);
    alu(out, multiply_add_wide(A, A, sizeof(uint64_t), B));
    emit(out, guarded(FIRST, atomic(out->family, ATOMIC_MAX_64, A, A, 0, C)), SLOW);
    alu(out, compare(SECOND, A, LESS, REGISTER(C), AND, PT));
    condition(out, compare_high(SECOND, A2, LESS, REGISTER(D), FIRST, SECOND));
    alu(out, move(A, NUMBER(1)));
    emit(out,
         guarded(SECOND, atomic(out->family, ATOMIC_ADD_32, F, B,
                                offsetof(struct copy_scratch, records), A)),
         SLOW);
}

/* The ticket is in D. */
static void decide(struct assembly *out, const struct judge *judge)
{
    emit(out, load_constant(A2, 4, RZ, judge->header + offsetof(struct copy_header, never_skip)),
         SLOW);
    emit(out,
         guarded(FIRST,
                 load_global(out->family, A, 4, B, offsetof(struct copy_mailbox, unskipped), true)),
         SLOW);
    alu(out, compare(THIRD, LEVEL, GREATER, NUMBER(COPY_PARTLY_OUTSIDE), AND, PT));
    alu(out, compare(THIRD, A2, EQUAL, REGISTER(RZ), AND, THIRD));
    alu(out, compare(THIRD, A, UNEQUAL, REGISTER(D), AND, THIRD));
    alu(out, compare(GOES, JUDGE_SITE, UNEQUAL, REGISTER(RZ), AND, NOT | THIRD));
}

static void store_part(struct assembly *out, size_t offset)
{
    int32_t at = (int32_t)(offsetof(struct copy_mailbox, records) + offset);
    emit(out, guarded(SECOND, store_global(out->family, A, at, C)), STALL_BOARD | READS(0));
}

/* Leaves first + second << shift + third << 2 * shift in `to`. */
static void pack_specials(struct assembly *out, unsigned to, enum special last, unsigned count,
                          unsigned shift)
{
    emit(out, read_special(to, last), SLOW | WAITS(1));
    for (unsigned i = 1; i < count; i++) {
        emit(out, read_special(G, last - i), SLOW);
        alu(out, multiply_add(to, to, 1 << shift, G));
    }
}

static void write_record(struct assembly *out, const struct judge *judge)
{
    alu(out, mask(A, F, NUMBER(COPY_RECORDS - 1), RZ));
    alu(out, multiply_add_wide(A, A, sizeof(struct copy_record), B));
    alu(out, add(F, F, NUMBER(1)));
    alu(out, move(C, REGISTER(D)));
    alu(out, move(D, NUMBER(judge->request->serial)));
    alu(out, multiply_add(E, LAST_BYTE, 1 << 16, LEVEL));
    alu(out, guarded(NOT | GOES, add(E, E, NUMBER(1 << 8))));
    store_part(out, offsetof(struct copy_record, ticket));
    pack_specials(out, C, BLOCK_X, 1, 0);
    pack_specials(out, D, BLOCK_Z, 2, 16);
    pack_specials(out, E, THREAD_Z, 3, 10);
    store_part(out, offsetof(struct copy_record, block_x));
    alu(out, move(C, REGISTER(LOW)));
    alu(out, move(D, REGISTER(HIGH)));
    alu(out, move(E, REGISTER(JUDGE_SITE)));
    store_part(out, offsetof(struct copy_record, address));
    /* If the access goes ahead, it may end the context. */
    emit(out, fence(), STALL_ALU | WAITS(1));
}

void judge_emit(struct assembly *out, const struct judge *judge)
{
    enum { USED_PREDICATES = (2 << FOURTH) - 1 };
    for (unsigned pair = A; pair < PREDICATES; pair += 2)
        emit(out, spill(saved_at(pair), 8, pair), STALL_BOARD | READS(0));
    alu(out, save_predicates(PREDICATES, USED_PREDICATES));
    condition(out, compare(GOES, JUDGE_SITE, UNEQUAL, REGISTER(RZ), AND, PT));
    alu(out, mask(LAST_BYTE, JUDGE_SITE, NUMBER(BYTE_MASK), RZ));
    if (judge->kind == JUDGE_SHARED) {
        grade_shared(out);
    } else if (judge->kind >= JUDGE_WATCH) {
        watch_emit(out, judge);
    } else {
        bool is_bulk = judge->kind == JUDGE_BULK;
        (is_bulk ? measure_tensor : read_alignment)(out);
        search(out, judge->header + offsetof(struct copy_header, map), judge->map);
        look_at_mappings(out, judge);
        (is_bulk ? grade_bulk : grade)(out);
        if (!is_bulk && judge->request->checks_views)
            grade_view(out);
        if (judge->cache)
            fill_cache(out, judge);
    }

    condition(out, compare(FIRST, LEVEL, UNEQUAL, REGISTER(RZ), AND, PT));
    condition(out, vote(RZ, SECOND, FIRST));
    uint32_t all_fine = emit(out, guarded(NOT | SECOND, branch()), STALL_BRANCH);
    claim_record(out, judge);
    load_address(out, B, judge->request->mailbox);
    if (judge->kind == JUDGE_GLOBAL)
        decide(out, judge);
    condition(out, vote(RZ, THIRD, SECOND));
    uint32_t nothing_new = emit(out, guarded(NOT | THIRD, branch()), STALL_BRANCH);
    write_record(out, judge);
    aim(out, all_fine, out->count);
    aim(out, nothing_new, out->count);

    alu(out,
        choose(JUDGE_VERDICT, RZ, NUMBER(1), NOT | (judge->kind == JUDGE_BULK ? FOURTH : GOES)));
    alu(out, move(JUDGE_RETURN + 1, REGISTER(RZ)));
    condition(out, restore_predicates(PREDICATES, USED_PREDICATES));
    for (unsigned pair = A; pair < PREDICATES; pair += 2)
        emit(out, unspill(pair, 8, saved_at(pair)), SLOW);
    emit(out, return_to(out->family, JUDGE_RETURN, out->count), STALL_BRANCH | WAITS(1));
}

/* A matrix product has no scoreboard, and may take this long after the branch that came since. */
void emit_settling(struct assembly *out)
{
    emit(out, nothing(), STALL_FAR | WAITS(ALL_SCOREBOARDS));
    emit(out, nothing(), STALL_FAR);
}

void emit_putting_aside(struct assembly *out)
{
    emit_settling(out);
    emit(out, spill(-8, 8, JUDGE_ADDRESS), STALL_BOARD | READS(0));
    emit(out, spill(-16, 8, JUDGE_RETURN), STALL_BOARD | READS(0));
    emit(out, nothing(), STALL_BOARD | WAITS(1));
}

void emit_judge_call(struct assembly *out, uint32_t judge)
{
    emit(out, move(JUDGE_RETURN, NUMBER((out->count + 2) * INSTRUCTION_BYTES)),
         STALL_ALU | WAITS(1));
    aim(out, emit(out, call(), STALL_BRANCH), judge);
}

void emit_taking_back(struct assembly *out)
{
    emit(out, unspill(JUDGE_ADDRESS, 8, -8), STALL_BOARD | SETS(0));
    emit(out, unspill(JUDGE_RETURN, 8, -16), STALL_BOARD | SETS(0));
    emit(out, nothing(), STALL_FAR | WAITS(1));
}
