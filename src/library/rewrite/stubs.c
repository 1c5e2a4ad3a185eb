/* Appends the checks to a kernel's code, and leads each group of accesses through its own.
 *
 * A group's first access becomes a branch to its quick check. If every address is plainly fine,
 * that makes the access and returns, and the others run where they always stood. Otherwise the
 * whole warp runs a second copy of the group, in which each access is looked at by itself. */
#include "rewrite/stubs.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "rewrite/judge.h"
#include "rewrite/liveness.h"
#include "rewrite/origins.h"
#include "rewrite/sites.h"

#include <stdlib.h>

enum { NO_GUESS = -1, OWNER_LIMIT = 64, SCRATCH_UNIFORMS = 4, LENDER_AT = -CALLER_STACK_BYTES };

struct writer {
    struct assembly *out;
    const struct listing *listing;
    const uint64_t *origins;
    const struct rewrite_request *request;
    struct rewritten *copy;
    uint32_t header, map; /* offsets in bank 0 */
    uint32_t judge;       /* an index */
    unsigned spare;       /* a register that the kernel lacks and can be given; or 0 */
    bool took_spare;
    unsigned scratch, cache_count; /* the caches follow the scratch uniform registers */
    uint64_t owners[OWNER_LIMIT];  /* the origin that each cache is for; guesses share the first */
    unsigned owner_count;
    int32_t lowest_first, highest_end; /* of any probe */
    bool has_other_origins;
};

/* One comparison of a register with bounds, for the accesses that share it and their conditions. */
struct probe {
    unsigned base, condition, alignment;
    int32_t first, end;
    uint64_t origin;
    int guess;
    unsigned cache; /* a uniform register, or 0 */
};

/* The predicate that a check works with. If none is spare, a register keeps its value meanwhile. */
struct loan {
    unsigned predicate, keeper;
    bool keeper_is_spilled;
};

static bits without_reuse(bits instruction)
{
    return with_field(instruction, REUSE_AT, 4, 0);
}

static struct probe probe_of(const struct writer *writer, const struct site *site)
{
    return (struct probe){
        .base = site->base,
        .condition = site->source == PT ? site->guard : site->source,
        .alignment = site->fills || site->offset & site->alignment ? 0 : site->alignment,
        .first = site->offset - (int32_t)(site->fills ? site->alignment : 0),
        .end = site->offset + (int32_t)site->bytes,
        .origin = writer->origins[site->index],
    };
}

static int guess_for(struct writer *writer, const struct probe *probe)
{
    struct rewritten *copy = writer->copy;
    uint64_t pointers = probe->origin & ORIGIN_POINTERS;
    unsigned real = 0;
    for (uint32_t i = 0; i < copy->pointer_count; i++) {
        const struct rewrite_pointer *pointer = &copy->pointers[i];
        real += pointers >> i & 1 &&
                (pointer->variable || writer->request->words[pointer->offset / 8] == WORD_POINTER);
    }
    writer->copy->pointers_used |= pointers;
    if (!real && (!pointers || probe->origin != pointers)) {
        writer->has_other_origins = true;
        copy->follows_memory |= (probe->origin & ORIGIN_MEMORY) != 0;
        return NO_GUESS;
    }
    if (real > 1)
        return NO_GUESS;
    for (uint32_t i = 0; i < copy->guess_count; i++) {
        const struct rewrite_guess *guess = &copy->guesses[i];
        if (guess->pointers == pointers && guess->first == probe->first && guess->end == probe->end)
            return (int)i;
    }
    if (copy->guess_count == REWRITE_GUESSES)
        return NO_GUESS;
    copy->guesses[copy->guess_count] = (struct rewrite_guess){pointers, probe->first, probe->end};
    return (int)copy->guess_count++;
}

/* Origins that have a load in common share a cache, since that load may fill it. */
static unsigned owner_of(struct writer *writer, uint64_t origin)
{
    for (unsigned owner = 0; owner < writer->owner_count; owner++) {
        if (writer->owners[owner] == origin || writer->owners[owner] & origin & ORIGIN_PICKS) {
            writer->owners[owner] |= origin & ORIGIN_PICKS;
            return owner;
        }
    }
    if (writer->owner_count == LENGTH(writer->owners))
        return hash_mix(0, origin) % LENGTH(writer->owners);
    writer->owners[writer->owner_count] = origin;
    return writer->owner_count++;
}

static unsigned cache_of(const struct writer *writer, unsigned owner)
{
    if (!writer->cache_count)
        return 0;
    return writer->scratch + SCRATCH_UNIFORMS + owner % writer->cache_count * CACHE_REGISTERS;
}

static void find_bounds(struct writer *writer, struct probe *probe)
{
    writer->lowest_first =
        probe->first < writer->lowest_first ? probe->first : writer->lowest_first;
    writer->highest_end = probe->end > writer->highest_end ? probe->end : writer->highest_end;
    probe->guess = guess_for(writer, probe);
    probe->cache = cache_of(writer, probe->guess == NO_GUESS ? owner_of(writer, probe->origin) : 0);
}

static uint32_t bounds_at(const struct writer *writer, const struct probe *probe)
{
    return writer->header + sizeof(struct copy_header) + probe->guess * sizeof(struct copy_bounds);
}

/* Adds to the predicate whether the address leaves [first, last] or their one high word. */
static void emit_comparisons(struct assembly *out, const struct probe *probe, unsigned predicate,
                             bool begins, const struct operand bounds[3], unsigned last_stall)
{
    unsigned condition = probe->condition;
    emit(out,
         begins ? compare(predicate, probe->base + 1, UNEQUAL, bounds[0], AND, condition)
                : guarded(condition,
                          compare(predicate, probe->base + 1, UNEQUAL, bounds[0], OR, predicate)),
         STALL_CHAIN);
    if (probe->alignment)
        emit(out, guarded(condition, test(predicate, probe->base, probe->alignment, predicate)),
             STALL_CHAIN);
    emit(out, guarded(condition, compare(predicate, probe->base, LESS, bounds[1], OR, predicate)),
         STALL_CHAIN);
    emit(out,
         guarded(condition, compare(predicate, probe->base, GREATER, bounds[2], OR, predicate)),
         last_stall);
}

static void emit_against_cache(struct writer *writer, const struct probe *probe, unsigned predicate,
                               bool begins, unsigned last_stall)
{
    unsigned begin = probe->cache + CACHE_BEGIN, end = writer->scratch;
    if (probe->first < 0) {
        emit(writer->out, add_uniform(end + 1, begin, -probe->first), STALL_CHAIN);
        begin = end + 1;
    }
    emit(writer->out, add_uniform(end, probe->cache + CACHE_END, -probe->end), STALL_ALU);
    struct operand bounds[] = {UNIFORM(probe->cache + CACHE_HIGH), UNIFORM(begin), UNIFORM(end)};
    emit_comparisons(writer->out, probe, predicate, begins, bounds, last_stall);
}

static void emit_probe(struct writer *writer, const struct probe *probe, unsigned predicate,
                       bool begins, unsigned last_stall)
{
    uint32_t at = bounds_at(writer, probe);
    if (probe->guess != NO_GUESS) {
        struct operand bounds[] = {CONSTANT(at + 4), CONSTANT(at), CONSTANT(at + 8)};
        emit_comparisons(writer->out, probe, predicate, begins, bounds, last_stall);
    } else if (probe->cache) {
        emit_against_cache(writer, probe, predicate, begins, last_stall);
    } else {
        emit(writer->out, compare(predicate, RZ, EQUAL, REGISTER(RZ), AND, PT), last_stall);
    }
}

/* Of R2 and above, the first that the access cannot have among its operands. */
static unsigned bystander(bits instruction)
{
    static const uint8_t fields[] = {RESULT_AT, FIRST_AT, SECOND_AT, THIRD_AT};
    unsigned number = 2;
    for (unsigned i = 0; i < LENGTH(fields); i++) {
        if (number - field(instruction, fields[i], 8) < 4)
            number++, i = -1;
    }
    return number;
}

static struct loan arrange_loan(struct writer *writer, const struct site *site)
{
    const struct step *step = &writer->listing->steps[site->index];
    unsigned spare = liveness_spare_predicates(step, site->waits);
    if (spare)
        return (struct loan){31 - __builtin_clz(spare), 0, false};
    writer->took_spare |= writer->spare != 0;
    return (struct loan){31 - __builtin_clz(ALL_PREDICATES & ~step->reads & ~step->writes),
                         writer->spare ?: bystander(step->bits), !writer->spare};
}

/* A matrix product has no scoreboard, and may take this long after the branch that came since. */
static void emit_settling(struct assembly *out)
{
    emit(out, nothing(), STALL_FAR | WAITS(ALL_SCOREBOARDS));
    emit(out, nothing(), STALL_FAR);
}

static void emit_borrowing(struct assembly *out, struct loan loan)
{
    if (loan.keeper_is_spilled) {
        emit_settling(out);
        emit(out, spill(LENDER_AT, 4, loan.keeper), STALL_BOARD | READS(0));
    }
    if (loan.keeper)
        emit(out, save_predicates(loan.keeper, 1 << loan.predicate),
             STALL_CHAIN | WAITS(loan.keeper_is_spilled));
}

static void emit_repayment(struct assembly *out, struct loan loan)
{
    if (loan.keeper)
        emit(out, restore_predicates(loan.keeper, 1 << loan.predicate), STALL_FAR);
    if (loan.keeper_is_spilled) {
        emit(out, unspill(loan.keeper, 4, LENDER_AT), STALL_BOARD | SETS(0));
        emit(out, nothing(), STALL_BOARD | WAITS(1));
    }
}

static void emit_jump(struct assembly *out, uint32_t to)
{
    aim(out, emit(out, branch(), STALL_BRANCH), to);
}

static void emit_original(struct writer *writer, uint32_t index, bits instruction)
{
    writer->out->place = index;
    emit_as_is(writer->out, without_reuse(instruction));
    writer->out->place = index + 1;
}

/* Leaves in the predicate which threads are to make the access. */
static void emit_judgement(struct writer *writer, const struct site *site,
                           const struct probe *probe, unsigned predicate)
{
    struct assembly *out = writer->out;
    emit_settling(out);
    emit(out, spill(-8, 8, JUDGE_ADDRESS), STALL_BOARD | READS(0));
    emit(out, spill(-16, 8, JUDGE_RETURN), STALL_BOARD | READS(0));
    emit(out, move(JUDGE_ADDRESS, REGISTER(site->base)), STALL_BOARD | WAITS(1));
    emit(out, move(JUDGE_ADDRESS + 1, REGISTER(site->base + 1)), STALL_BOARD);
    if (site->offset) {
        emit(out, move(JUDGE_RETURN, NUMBER(site->offset)), STALL_ALU);
        emit(out, multiply_add_wide(JUDGE_ADDRESS, JUDGE_RETURN, 1, JUDGE_ADDRESS), STALL_ALU);
    }
    uint32_t description = (site->index + 1) << COPY_SITE_INDEX_AT |
                           (site->fills ? COPY_SITE_FILLS : 0) |
                           site->alignment << COPY_SITE_ALIGNMENT_AT | (site->bytes - 1);
    emit(out, choose(JUDGE_SITE, RZ, NUMBER(description), site->guard ^ NOT), STALL_ALU);
    if (site->source != PT)
        emit(out, choose(JUDGE_SITE, JUDGE_SITE, REGISTER(RZ), site->source), STALL_ALU);
    emit(out, move(JUDGE_RETURN, NUMBER((out->count + 2) * INSTRUCTION_BYTES)), STALL_ALU);
    aim(out, emit(out, call(), STALL_BRANCH), writer->judge);

    emit(out, compare(predicate, JUDGE_VERDICT, UNEQUAL, REGISTER(RZ), AND, PT), STALL_ALU);
    emit(out, unspill(JUDGE_ADDRESS, 8, -8), STALL_BOARD | SETS(0));
    emit(out, unspill(JUDGE_RETURN, 8, -16), STALL_BOARD | SETS(0));
    for (unsigned i = 0; probe->cache && i < CACHE_REGISTERS; i++)
        emit(out, move_uniform(probe->cache + i, UNIFORM(writer->scratch + i)), STALL_BOARD);
    emit(out, nothing(), STALL_FAR | WAITS(1));
}

/* A thread that skips a load gets zeros, and so does its copy into shared memory. */
static void emit_judged_access(struct writer *writer, const struct site *site, unsigned predicate)
{
    const struct step *step = &writer->listing->steps[site->index];
    for (unsigned i = 0; i < step->result.registers; i++) {
        unsigned result = step->first_result + i;
        emit(writer->out, guarded(site->guard, choose(result, result, REGISTER(RZ), predicate)),
             STALL_ALU);
    }
    emit_original(writer, site->index,
                  with_field(step->bits, site->is_copy ? PREDICATE_AT : GUARD_AT, 4, predicate));
}

/* The quick check takes no buffer to cross a multiple of 4 GiB. This one does. */
static void emit_whole_comparison(struct writer *writer, const struct probe *probe,
                                  unsigned predicate, uint32_t failures[2])
{
    struct assembly *out = writer->out;
    for (unsigned side = 0; side < 2; side++) {
        uint32_t at = bounds_at(writer, probe) + side * sizeof(uint64_t);
        enum comparison beyond = side ? GREATER : LESS;
        bool tests_alignment = side && probe->alignment;
        emit(out, compare(predicate, probe->base, beyond, CONSTANT(at), AND, PT), STALL_CHAIN);
        emit(out,
             compare_high(predicate, probe->base + 1, beyond, CONSTANT(at + 4), probe->condition,
                          predicate),
             tests_alignment ? STALL_CHAIN : STALL_FAR);
        if (tests_alignment)
            emit(out,
                 guarded(probe->condition,
                         test(predicate, probe->base, probe->alignment, predicate)),
                 STALL_FAR);
        failures[side] = emit_branch_if_any(out, predicate);
    }
}

static void emit_closer_look(struct writer *writer, const struct site *site,
                             const struct probe *shared, struct loan loan, bool is_alone)
{
    struct assembly *out = writer->out;
    struct probe own = probe_of(writer, site);
    own.guess = shared->guess;
    own.cache = shared->cache;
    uint32_t failures[2], passes[2], pass_count = 0;
    out->place = site->index;
    if (own.guess != NO_GUESS) {
        emit_whole_comparison(writer, &own, loan.predicate, failures);
        passes[pass_count++] = emit(out, branch(), STALL_BRANCH);
        aim(out, failures[0], out->count);
        aim(out, failures[1], out->count);
    }
    if (own.cache && (own.guess != NO_GUESS || !is_alone)) {
        emit_against_cache(writer, &own, loan.predicate, true, STALL_FAR);
        failures[0] = emit_branch_if_any(out, loan.predicate);
        passes[pass_count++] = emit(out, branch(), STALL_BRANCH);
        aim(out, failures[0], out->count);
    }
    emit_judgement(writer, site, &own, loan.predicate);
    emit_judged_access(writer, site, loan.predicate);
    if (loan.keeper)
        emit(out, nothing(), STALL_FAR);
    emit_repayment(out, loan);
    uint32_t done = emit(out, branch(), STALL_BRANCH);

    out->place = site->index;
    while (pass_count)
        aim(out, passes[--pass_count], out->count);
    emit_repayment(out, loan);
    emit_original(writer, site->index, writer->listing->steps[site->index].bits);
    aim(out, done, out->count);
}

/* Returns how many there are, and leaves in `of_site` the one that serves each site. */
static unsigned gather_probes(struct writer *writer, const struct group *group,
                              struct probe probes[GROUP_LIMIT], uint8_t of_site[GROUP_LIMIT])
{
    const struct site *head = group->sites;
    unsigned count = 0, first_shared = head->guard != PT && head->source != PT;
    for (unsigned i = 0; i < group->count; i++) {
        struct probe own = probe_of(writer, &group->sites[i]),
                     *probe = probes + (i && first_shared);
        while (probe < probes + count &&
               (probe->base != own.base || probe->condition != own.condition ||
                probe->alignment != own.alignment))
            probe++;
        if (probe == probes + count)
            probes[count++] = own;
        probe->first = own.first < probe->first ? own.first : probe->first;
        probe->end = own.end > probe->end ? own.end : probe->end;
        of_site[i] = probe - probes;
    }
    for (unsigned i = 0; i < count; i++)
        find_bounds(writer, &probes[i]);
    return count;
}

static void divert(struct assembly *out, uint32_t index, unsigned schedule)
{
    out->code[index] = scheduled(branch(), schedule);
    aim(out, index, out->count);
    if (index)
        out->code[index - 1] = without_reuse(out->code[index - 1]);
    out->place = index;
}

/* Returns the branch that is taken if an address is not plainly fine. */
static uint32_t emit_quick_check(struct writer *writer, const struct group *group)
{
    struct assembly *out = writer->out;
    struct probe probes[GROUP_LIMIT];
    uint8_t of_site[GROUP_LIMIT];
    unsigned count = gather_probes(writer, group, probes, of_site);
    const struct site *head = group->sites;
    const struct step *step = &writer->listing->steps[head->index];
    struct loan loan = arrange_loan(writer, head);
    if (loan.keeper)
        divert(out, head->index,
               STALL_FAR | WAITS(head->waits | liveness_scoreboards_of(step, 1 << loan.predicate)));
    else
        divert(out, head->index, STALL_BRANCH | WAITS(head->waits));
    emit_borrowing(out, loan);
    for (unsigned i = 0; i < count; i++) {
        bool has_two = !i && head->guard != PT && head->source != PT;
        unsigned stall = i + 1 < count ? STALL_CHAIN : STALL_FAR;
        emit_probe(writer, &probes[i], loan.predicate, !i, has_two ? STALL_CHAIN : stall);
        if (has_two)
            emit(out,
                 guarded(head->guard ^ NOT,
                         compare(loan.predicate, RZ, UNEQUAL, REGISTER(RZ), AND, PT)),
                 stall);
    }
    uint32_t doubt = emit_branch_if_any(out, loan.predicate);
    emit_repayment(out, loan);
    emit_original(writer, head->index, step->bits);
    emit_jump(out, head->index + 1);
    return doubt;
}

static void emit_second_copy(struct writer *writer, const struct group *group)
{
    struct probe probes[GROUP_LIMIT];
    uint8_t of_site[GROUP_LIMIT];
    gather_probes(writer, group, probes, of_site);
    uint32_t index = group->sites->index;
    for (unsigned i = 0; i < group->count; i++, index++) {
        const struct site *site = &group->sites[i];
        for (; index < site->index; index++)
            emit_original(writer, index, writer->listing->steps[index].bits);
        /* What came just before may still be reading or writing the predicate. */
        if (i)
            emit(writer->out, nothing(), STALL_FAR);
        emit_closer_look(writer, site, &probes[of_site[i]], arrange_loan(writer, site),
                         group->count == 1);
    }
    emit_jump(writer->out, index);
}

/* A warp starts with whatever an earlier one left in its uniform registers. */
static void emit_prologue(struct writer *writer)
{
    divert(writer->out, 0, STALL_BRANCH);
    emit_original(writer, 0, writer->listing->steps->bits);
    for (unsigned i = 0; i < least(writer->cache_count, most(writer->owner_count, 1)); i++)
        emit(writer->out, move_uniform(cache_of(writer, i) + CACHE_HIGH, NUMBER(CACHE_EMPTY)), 1);
    emit_jump(writer->out, 1);
}

/* Finds the registers that the kernel leaves to the checks. Returns why there are too few. */
static const char *take_stock(struct writer *writer, uint32_t registers)
{
    /* Registers are handed out in eights, and a kernel with up to 32 fills a multiprocessor. A
     * function in another module preserves only the upper uniform registers. */
    enum { GRANULE = 8, FREE_REGISTERS = 32, RESERVED = 2, UNIFORMS = 63, FIRST_PRESERVED = 36 };
    enum { FIRST_GROUP_PRODUCT = 0x1f0, LAST_GROUP_PRODUCT = 0x1f3, FROM_DESCRIPTORS = 4 };
    const struct listing *listing = writer->listing;
    bool can_grow = registers < FREE_REGISTERS || (registers % GRANULE && registers < RZ);
    unsigned uniforms = 4;
    for (const struct step *step = listing->steps; step < listing->steps + listing->count; step++) {
        can_grow &= step->operation != CODE_SET_REGISTERS;
        if (step->result.uniform && step->result.registers)
            uniforms = most(uniforms, step->first_result + step->result.registers);
        if (step->operation == CODE_CALL_ABSOLUTE)
            uniforms = most(uniforms, FIRST_PRESERVED);
        bool is_product =
            step->operation >= FIRST_GROUP_PRODUCT && step->operation <= LAST_GROUP_PRODUCT;
        if (is_product && (step->first_result < JUDGE_REGISTERS - RESERVED ||
                           (field(step->bits, 9, 3) != FROM_DESCRIPTORS &&
                            field(step->bits, FIRST_AT, 8) < JUDGE_REGISTERS - RESERVED)))
            return "its matrix products use the registers that the checks need";
    }
    writer->spare = can_grow ? registers - RESERVED : 0;
    uniforms = round_up(uniforms, 2);
    if (uniforms + SCRATCH_UNIFORMS + CACHE_REGISTERS <= UNIFORMS) {
        writer->scratch = uniforms;
        writer->cache_count = (UNIFORMS - uniforms - SCRATCH_UNIFORMS) / CACHE_REGISTERS;
    }
    const struct step *first = listing->steps;
    bool has_stack = first->first_result == STACK_POINTER && !first->result.uniform &&
                     first->movable && !first->is_target && listing->count > 1;
    return has_stack ? NULL : "it has no stack pointer";
}

/* The map in the parameter has room for the buffers that the kernel is likely to be given. */
static void size_parameter(struct writer *writer)
{
    enum { MOST_BUFFERS = 16 };
    struct rewritten *copy = writer->copy;
    unsigned buffers = __builtin_popcountll(copy->pointers_used), given = 0;
    for (size_t i = 0; writer->has_other_origins && i < writer->request->word_count; i++)
        given += writer->request->words[i] == WORD_POINTER;
    copy->uses_only_pointers = !writer->has_other_origins;
    copy->zone_limit =
        2 * least(given > MOST_BUFFERS ? buffers : most(buffers, given) + 1, MOST_BUFFERS);
    writer->map = writer->header + sizeof(struct copy_header) +
                  copy->guess_count * sizeof(struct copy_bounds);
    copy->parameter_bytes = writer->map - writer->header + copy_map_bytes(copy->zone_limit);
}

/* A pointer that is picked from an array among the arguments comes with the end of its buffer.
 * That fills the cache of the accesses through it, where the judge would take long. */
static void emit_priming(struct writer *writer, uint32_t index, unsigned cache, uint32_t ends)
{
    struct assembly *out = writer->out;
    const struct step *step = &writer->listing->steps[index];
    unsigned position = field(step->bits, FIRST_AT, step->result.uniform ? 6 : 8);
    int32_t offset = (int16_t)field(step->bits, 38, 16);
    divert(out, index, STALL_FAR | WAITS(field(step->bits, WAITS_AT, SCOREBOARDS)));
    if (!step->result.uniform) {
        emit(out, to_uniform(out->family, writer->scratch, position), STALL_FAR);
        position = writer->scratch;
    }
    emit(out, add_uniform(writer->scratch + 1, position, offset), STALL_FAR);
    emit(out, halve_uniform(writer->scratch, writer->scratch + 1), STALL_FAR);
    emit(out, load_uniform(cache + CACHE_BEGIN, writer->scratch + 1, 0), STALL_BOARD);
    emit(out, load_uniform(cache + CACHE_HIGH, writer->scratch + 1, 4), STALL_BOARD);
    emit(
        out,
        load_uniform(cache + CACHE_END, writer->scratch, ends - out->family->parameters_offset / 2),
        STALL_BOARD);
    emit_original(writer, index, step->bits);
    emit_jump(out, index + 1);
}

static void add_priming(struct writer *writer)
{
    struct rewritten *copy = writer->copy;
    const struct listing *listing = writer->listing;
    uint32_t ends = writer->header + copy->parameter_bytes;
    uint32_t end_bytes = copy->parameter_offset / 2;
    if (listing->family->id < HOPPER || !writer->cache_count || ends + end_bytes > INT16_MAX)
        return;
    for (uint32_t i = 1; i < listing->count; i++) {
        const struct step *step = &listing->steps[i];
        if (!origins_picks_pointer(step) || !step->movable || field(step->bits, GUARD_AT, 4) != PT)
            continue;
        unsigned owner = 0;
        while (owner < writer->owner_count &&
               !(writer->owners[owner] & writer->origins[i] & ORIGIN_PICKS))
            owner++;
        if (owner < writer->owner_count) {
            emit_priming(writer, i, cache_of(writer, owner), ends);
            copy->has_ends = true;
        }
    }
    copy->parameter_bytes += copy->has_ends ? end_bytes : 0;
}

const char *stubs_add(struct assembly *out, const struct listing *listing, const uint64_t *origins,
                      const struct rewrite_request *request, struct rewritten *copy,
                      uint32_t *registers)
{
    enum { FETCHED_AHEAD = 16, CODE_ALIGNMENT = 8 }; /* in instructions */
    struct writer writer = {
        out,     listing, origins,
        request, copy,    .header = listing->family->parameters_offset + copy->parameter_offset};
    *registers = most(*registers, JUDGE_REGISTERS);
    const char *problem = take_stock(&writer, *registers);
    if (problem)
        return problem;
    for (out->place = 0; out->place < listing->count; out->place++)
        emit_as_is(out, listing->steps[out->place].bits);

    /* The quick checks lie together, so that they take few lines of the instruction cache. */
    struct site_finder finder;
    struct group group;
    uint32_t *doubts = calloc_or_die(listing->count, sizeof *doubts);
    for (sites_begin(&finder, listing); sites_next_group(&finder, &group);) {
        doubts[group.sites->index] = emit_quick_check(&writer, &group);
        copy->accesses += group.count;
    }
    copy->gap = finder.gap;
    size_parameter(&writer);
    add_priming(&writer);
    if (writer.cache_count && copy->accesses)
        emit_prologue(&writer);

    writer.judge = out->count;
    out->place = 0;
    judge_emit(out, &(struct judge){request, writer.header, writer.map, writer.scratch,
                                    writer.lowest_first, writer.highest_end});
    for (sites_begin(&finder, listing); sites_next_group(&finder, &group);) {
        aim(out, doubts[group.sites->index], out->count);
        emit_second_copy(&writer, &group);
    }
    free(doubts);
    for (unsigned i = 0; i < FETCHED_AHEAD || out->count % CODE_ALIGNMENT; i++)
        emit(out, nothing(), 1);
    *registers += writer.took_spare;
    return NULL;
}
