/* Checks accesses to shared memory against the end of what the block has. A bad one is recorded,
 * and made all the same. So is a load of the pattern that a block can start by filling it with. */
#include "rewrite/shared.h"

#include "rewrite/loan.h"

enum { WARP_LANES = 32, WINDOW_MASK = (1 << 24) - 1 }; /* the top byte names a block of a cluster */

enum { ADDRESS = JUDGE_ADDRESS, END, OWN = JUDGE_RETURN }; /* registers */

static bool find_access(const struct listing *listing, const struct step *step,
                        struct sass_access *access)
{
    return instruction_access(listing_instruction(listing, step), access) &&
           access->space == SASS_SHARED && !step->is_pinned && step->reads != ALL_PREDICATES &&
           field(step->bits, GUARD_AT, 4) != (NOT | PT);
}

void shared_keep_apart(struct listing *listing)
{
    for (struct step *step = listing->steps; step < listing->steps + listing->count; step++)
        step->movable &= !find_access(listing, step, &(struct sass_access){0});
}

/* A matrix's padding is loaded along with it. */
static bool is_watched(const struct listing *listing, const struct step *step)
{
    const struct memory_form *form = family_memory_form(listing->family, step->operation);
    return form->kind != MEMORY_MATRIX_LOAD && sites_deeds(form) & COPY_SITE_READS;
}

bool shared_is_loaded(const struct listing *listing)
{
    bool is = false;
    for (const struct step *step = listing->steps; step < listing->steps + listing->count; step++)
        is |= find_access(listing, step, &(struct sass_access){0}) && is_watched(listing, step);
    return is;
}

static void emit_reading(struct assembly *out, unsigned to, uint32_t at)
{
    emit(out, load_constant(to, 4, RZ, at), STALL_BOARD | SETS(0) | WAITS(1));
}

/* Leaves in the predicate whether the launch has it filled. Of a cluster's blocks only the
 * first has its own memory at the lowest addresses. */
static void emit_asking(struct writer *writer, unsigned predicate)
{
    emit_reading(writer->out, OWN, writer->header + offsetof(struct copy_header, watch));
    emit(writer->out, test(predicate, OWN, COPY_WATCH_SHARED, NOT | PT), STALL_FAR | WAITS(1));
    if (writer->out->family->id < HOPPER)
        return;
    emit(writer->out, read_special(OWN, RANK_IN_CLUSTER), STALL_BOARD | SETS(0));
    emit(writer->out, compare(predicate, OWN, EQUAL, REGISTER(RZ), AND, predicate),
         STALL_FAR | WAITS(1));
}

/* No predicate has a value yet. */
void shared_emit_fill(struct writer *writer)
{
    enum { GOES, WORD = 4, THREADS = JUDGE_SITE };
    struct assembly *out = writer->out;
    emit_putting_aside(out);
    emit_asking(writer, GOES);
    uint32_t unasked = emit(out, guarded(NOT | GOES, branch()), STALL_BRANCH);
    emit(out, read_special(ADDRESS, THREAD_X), STALL_BOARD | SETS(0));
    for (unsigned axis = 0; axis < 2; axis++) {
        emit(out, read_special(OWN, THREAD_Y + axis), STALL_BOARD | SETS(0) | WAITS(1));
        emit_reading(out, THREADS,
                     writer->watch + offsetof(struct copy_watch, row_threads) +
                         WORD * (size_t)axis);
        emit(out, multiply_add_long(ADDRESS, OWN, REGISTER(THREADS), ADDRESS),
             STALL_FAR | WAITS(1));
    }
    emit(out, multiply_add(ADDRESS, ADDRESS, WORD, RZ), STALL_ALU);
    emit(out, add(ADDRESS, ADDRESS, NUMBER(out->family->shared_start)), STALL_ALU);
    emit_reading(out, THREADS, writer->watch + offsetof(struct copy_watch, block_threads));
    emit_reading(out, OWN, writer->header + offsetof(struct copy_header, shared_fill));
    emit_reading(out, END, writer->header + offsetof(struct copy_header, shared_end));
    emit(out, mask(END, END, NUMBER(-WORD), RZ), STALL_ALU | WAITS(1));
    uint32_t again = emit(out, compare(GOES, ADDRESS, LESS, REGISTER(END), AND, PT), STALL_FAR);
    emit(out, guarded(GOES, store_shared(ADDRESS, OWN)), STALL_BOARD | READS(0));
    emit(out, multiply_add(ADDRESS, THREADS, WORD, ADDRESS), STALL_ALU | WAITS(1));
    aim(out, emit_branch_if_any(out, GOES), again);
    emit(out, block_barrier(out->family), STALL_ALU);
    aim(out, unasked, out->count);
    emit_taking_back(out);
}

static void emit_call_if_any(struct writer *writer, enum judge_kind kind, unsigned predicate,
                             uint32_t description)
{
    struct assembly *out = writer->out;
    emit(out, choose(JUDGE_SITE, RZ, NUMBER(description), NOT | predicate), STALL_BOARD);
    emit(out, vote(RZ, predicate, predicate), STALL_FAR);
    uint32_t is_fine = emit(out, guarded(NOT | predicate, branch()), STALL_BRANCH);
    emit_judge_call(out, writer->judges[kind]);
    aim(out, is_fine, out->count);
    emit_taking_back(out);
}

static void emit_address(struct writer *writer, const struct sass_access *access)
{
    struct assembly *out = writer->out;
    emit_putting_aside(out);
    emit(out, multiply_add(ADDRESS, access->base, access->scale, RZ), STALL_ALU);
    emit(out, load_constant(END, 4, RZ, writer->header + offsetof(struct copy_header, shared_end)),
         STALL_BOARD | SETS(0));
    if (access->uniform != RZ)
        emit(out, add(ADDRESS, ADDRESS, UNIFORM(access->uniform)), STALL_ALU);
    emit(out, add(ADDRESS, ADDRESS, NUMBER(access->offset)), STALL_ALU);
    emit(out, mask(ADDRESS, ADDRESS, NUMBER(WINDOW_MASK), RZ), STALL_ALU);
}

static void emit_watching(struct writer *writer, unsigned guard, unsigned found)
{
    struct assembly *out = writer->out;
    emit_asking(writer, found);
    emit(out, mask(OWN, ADDRESS, NUMBER(-4), RZ), STALL_ALU);
    emit(out, guarded(guard ^ NOT, compare(found, RZ, UNEQUAL, REGISTER(RZ), AND, PT)),
         STALL_CHAIN);
    emit(out, compare(found, OWN, LESS, REGISTER(END), AND, found), STALL_FAR);
    emit(out, guarded(found, load_shared(OWN, OWN, 0)), STALL_BOARD | SETS(0));
    emit(out, compare(found, OWN, EQUAL, NUMBER(ACCESS_UNWRITTEN_WORD), AND, found),
         STALL_FAR | WAITS(1));
}

static void emit_check(struct writer *writer, uint32_t index, const struct sass_access *access)
{
    struct assembly *out = writer->out;
    const struct step *step = &writer->listing->steps[index];
    unsigned bytes =
        step->used_bytes && step->used_bytes < access->size ? step->used_bytes : access->size;
    uint32_t description = (index + 1) << COPY_SITE_INDEX_AT | (bytes - 1);
    bool watches = writer->copy->fills_shared && is_watched(writer->listing, step);
    need_judge(writer, JUDGE_SHARED);
    if (watches)
        need_judge(writer, JUDGE_WATCH_SHARED);
    struct loan loan = emit_detour(writer, index);
    unsigned bad = loan.predicate;
    if (watches) {
        emit_address(writer, access);
        emit_watching(writer, field(step->bits, GUARD_AT, 4), bad);
        emit_call_if_any(writer, JUDGE_WATCH_SHARED, bad, description | COPY_SITE_READS);
    }
    emit_address(writer, access);
    emit(out, add(OWN, ADDRESS, NUMBER(bytes)), STALL_ALU);
    emit(out, compare(bad, OWN, GREATER, REGISTER(END), AND, field(step->bits, GUARD_AT, 4)),
         STALL_FAR | WAITS(1));
    if (access->lanes < WARP_LANES) {
        emit(out, read_special(OWN, LANE), STALL_BOARD | SETS(0));
        emit(out, compare(bad, OWN, LESS, NUMBER(access->lanes), AND, bad), STALL_FAR | WAITS(1));
    }
    emit_call_if_any(writer, JUDGE_SHARED, bad, description);
    emit_detour_end(writer, index, loan);
}

void shared_add(struct writer *writer)
{
    struct sass_access access;
    for (uint32_t index = 0; index < writer->listing->count; index++) {
        if (find_access(writer->listing, &writer->listing->steps[index], &access))
            emit_check(writer, index, &access);
    }
}
