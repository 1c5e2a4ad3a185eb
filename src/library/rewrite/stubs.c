/* Appends the checks to a kernel's code, and leads each group of accesses through its own.
 *
 * A group's first access becomes a branch to its quick check. If every address is plainly fine,
 * that makes the access and goes on, and the others run unchanged. Otherwise the
 * whole warp runs a second copy of the group, in which each access is looked at by itself. So does
 * every warp of a launch that is watched. */
#include "rewrite/stubs.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "rewrite/bulk.h"
#include "rewrite/liveness.h"
#include "rewrite/loan.h"
#include "rewrite/origins.h"
#include "rewrite/probes.h"
#include "rewrite/shared.h"

#include <stdlib.h>

/* Only an access that can come from one pointer alone is held to that pointer's view. */
static void emit_naming_view(struct writer *writer, uint64_t origin)
{
    bool is_sure = origin <= ORIGIN_POINTERS && __builtin_popcountll(origin) == 1;
    uint32_t at =
        is_sure ? writer->views + __builtin_ctzll(origin) * sizeof(struct view_bounds) : 0;
    emit(writer->out, move(JUDGE_RETURN, NUMBER(at)), STALL_MEMORY);
    emit(writer->out, spill(JUDGE_VIEW_AT, 4, JUDGE_RETURN), STALL_BOARD | READS(0));
}

/* What comes before the call of a judge. */
static void emit_description(struct assembly *out, const struct site *site, uint32_t details)
{
    emit_putting_aside(out);
    emit(out, move(JUDGE_ADDRESS, REGISTER(site->base)), STALL_BOARD);
    emit(out, move(JUDGE_ADDRESS + 1, REGISTER(site->base + 1)), STALL_BOARD);
    if (site->offset) {
        emit(out, move(JUDGE_RETURN, NUMBER(site->offset)), STALL_ALU);
        emit(out, multiply_add_wide(JUDGE_ADDRESS, JUDGE_RETURN, 1, JUDGE_ADDRESS), STALL_ALU);
    }
    uint32_t description = (site->index + 1) << COPY_SITE_INDEX_AT | details;
    emit(out, choose(JUDGE_SITE, RZ, NUMBER(description), site->guard ^ NOT), STALL_ALU);
    if (site->source != PT)
        emit(out, choose(JUDGE_SITE, JUDGE_SITE, REGISTER(RZ), site->source), STALL_ALU);
}

static bits is_watched(const struct writer *writer, unsigned predicate, unsigned or_else)
{
    return compare(predicate, RZ, UNEQUAL,
                   added_word(writer, writer->header + offsetof(struct copy_header, watch)), OR,
                   or_else);
}

/* A copy that fills up with zeros is sure of its first byte only. */
static void emit_watching(struct writer *writer, const struct site *site, unsigned predicate)
{
    struct assembly *out = writer->out;
    emit(out, is_watched(writer, predicate, NOT | PT), STALL_FAR);
    uint32_t unwatched = emit(out, guarded(NOT | predicate, branch()), STALL_BRANCH);
    emit_description(out, site, site->deeds | (site->fills ? 0 : site->bytes - 1));
    if (site->fills)
        emit(out, mask(JUDGE_ADDRESS, JUDGE_ADDRESS, NUMBER(~site->alignment), RZ), STALL_ALU);
    emit_judge_call(out, writer->judges[JUDGE_WATCH]);
    emit_taking_back(out);
    aim(out, unwatched, out->count);
}

/* Leaves in the predicate which threads are to make the access. */
static void emit_judgement(struct writer *writer, const struct site *site,
                           const struct probe *probe, unsigned predicate)
{
    struct assembly *out = writer->out;
    emit_description(out, site,
                     (site->fills ? COPY_SITE_FILLS : 0) |
                         site->alignment << COPY_SITE_ALIGNMENT_AT | (site->bytes - 1));
    if (writer->request->checks_views)
        emit_naming_view(writer, writer->strict_origins[site->index]);
    emit_judge_call(out, writer->judges[JUDGE_GLOBAL]);
    emit(out, compare(predicate, JUDGE_VERDICT, UNEQUAL, REGISTER(RZ), AND, PT), STALL_ALU);
    emit_caching(writer, probe);
    emit_taking_back(out);
}

/* A thread that skips a load gets zeros, and so does its copy into shared memory. */
static void emit_judged_access(struct writer *writer, const struct site *site, unsigned predicate)
{
    const struct step *step = &writer->listing->steps[site->index];
    for (unsigned i = 0; i < listing_result_count(step); i++) {
        unsigned result = listing_result(step, i);
        emit(writer->out, guarded(site->guard, choose(result, result, REGISTER(RZ), predicate)),
             STALL_MEMORY);
    }
    emit_original(writer, site->index,
                  with_field(step->bits, site->is_copy ? PREDICATE_AT : GUARD_AT, 4, predicate));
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
    if (writer->request->watches)
        emit_watching(writer, site, loan.predicate);
    if (own.guess != NO_GUESS) {
        emit_whole_comparison(writer, &own, loan.predicate, failures);
        passes[pass_count++] = emit(out, branch(), STALL_BRANCH);
        aim(out, failures[0], out->count);
        aim(out, failures[1], out->count);
    }
    if (own.cache && (own.guess != NO_GUESS || !is_alone || writer->request->watches)) {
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

/* Two branches take longer than a few instructions that run here a second time. */
static bool can_run_on(const struct writer *writer, uint32_t from, uint32_t to)
{
    enum { LONGEST_RUN = 24 };
    const struct step *steps = writer->listing->steps;
    bool can = to - from <= LONGEST_RUN;
    for (uint32_t i = from; can && i < to; i++)
        can = steps[i].movable && !origins_picks_pointer(&steps[i]);
    return can;
}

/* Of what comes just before a quick check. Only the first access's address is known to be ready,
 * and on Blackwell it reaches a comparison later than it reaches its access. */
static unsigned schedule_before(struct writer *writer, const struct group *group, unsigned stall)
{
    const struct site *head = group->sites;
    struct loan loan = arrange_loan(writer, head);
    unsigned waits =
        liveness_scoreboards_of(&writer->listing->steps[head->index], 1 << loan.predicate);
    return (loan.keeper || writer->listing->family->id & BLACKWELL ? STALL_FAR : stall) |
           WAITS(head->waits | waits);
}

/* Goes on from the last quick check's access, either back to the original or straight to `next`. */
static void leave_quick_check(struct writer *writer, const struct group *next)
{
    struct assembly *out = writer->out;
    uint32_t index = out->place, head = next ? next->sites->index : 0;
    if (!next || !can_run_on(writer, index, head)) {
        emit_jump(out, index);
        return;
    }
    for (; index < head; index++) {
        out->place = index;
        bits instruction = writer->listing->steps[index].bits;
        emit_as_is(out, index + 1 < head ? instruction : without_reuse(instruction));
    }
    out->place = head;
    emit(out, nothing(), schedule_before(writer, next, next->count > 1 ? STALL_FAR : STALL_BOARD));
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
    divert(out, head->index, schedule_before(writer, group, STALL_BRANCH));
    emit_borrowing(out, loan);
    for (unsigned i = 0; i < count; i++) {
        bool has_two = !i && head->guard != PT && head->source != PT;
        unsigned stall = i + 1 < count || writer->request->watches ? STALL_CHAIN : STALL_FAR;
        emit_probe(writer, &probes[i], loan.predicate, !i, has_two ? STALL_CHAIN : stall);
        if (has_two)
            emit(out,
                 guarded(head->guard ^ NOT,
                         compare(loan.predicate, RZ, UNEQUAL, REGISTER(RZ), AND, PT)),
                 stall);
    }
    if (writer->request->watches)
        emit(out, is_watched(writer, loan.predicate, loan.predicate), STALL_FAR);
    uint32_t doubt = emit_branch_if_any(out, loan.predicate);
    emit_repayment(out, loan);
    emit_original(writer, head->index, step->bits);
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
        struct loan loan = arrange_loan(writer, site);
        if (i) {
            const struct step *step = &writer->listing->steps[index];
            emit(writer->out, nothing(),
                 STALL_FAR | WAITS(liveness_scoreboards_of(step, 1 << loan.predicate)));
            emit_borrowing(writer->out, loan);
        }
        emit_closer_look(writer, site, &probes[of_site[i]], loan, group->count == 1);
    }
    emit_jump(writer->out, index);
}

/* On Blackwell, three quarters of them hold bounds. */
static void share_out_uniforms(struct writer *writer, unsigned first)
{
    enum { UNIFORMS = 63, BLACKWELL_UNIFORMS = 76 };
    unsigned end = UNIFORMS;
    if (writer->listing->family->id & BLACKWELL) {
        unsigned fours = (BLACKWELL_UNIFORMS - least(first, BLACKWELL_UNIFORMS)) / 4;
        writer->load_limit = fours - least(fours, most(fours / 4, 2));
        end = writer->loaded = BLACKWELL_UNIFORMS - 4 * writer->load_limit;
    }
    if (first + SCRATCH_UNIFORMS + CACHE_REGISTERS <= end) {
        writer->scratch = first;
        writer->cache_count = (end - first - SCRATCH_UNIFORMS) / CACHE_REGISTERS;
    }
}

/* Finds the registers that the kernel leaves to the checks. Returns why there are too few. */
static const char *take_stock(struct writer *writer, uint32_t registers)
{
    /* Registers are handed out in eights, and a kernel with up to 32 fills a multiprocessor. A
     * function in another module preserves only the upper uniform registers. */
    enum { GRANULE = 8, FREE_REGISTERS = 32, RESERVED = 2, FIRST_PRESERVED = 36 };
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
    share_out_uniforms(writer, round_up(uniforms, 2));
    const struct step *first = listing->steps;
    bool has_stack = first->first_result == STACK_POINTER && !first->result.uniform &&
                     first->movable && !first->is_target && listing->count > 1;
    return has_stack ? NULL : "it has no stack pointer";
}

static void note_writes(struct writer *writer)
{
    const struct listing *listing = writer->listing;
    for (uint32_t i = 0; i < listing->count; i++) {
        const struct step *step = &listing->steps[i];
        const struct memory_form *form = listing_global_form(listing, step);
        uint32_t deeds = form ? sites_deeds(form) : 0;
        struct sass_bulk bulk;
        bool stores_bulk = instruction_bulk(listing_instruction(listing, step), &bulk) &&
                           bulk.direction != ACCESS_READ;
        /* A tensor copy's origin is that of its descriptor. */
        if (stores_bulk && bulk.rank)
            writer->copy->pointers_written |= ORIGIN_MEMORY;
        else if (stores_bulk || deeds & COPY_SITE_WRITES)
            writer->copy->pointers_written |= writer->origins[i] ?: ORIGIN_MEMORY;
        if (deeds == (COPY_SITE_READS | COPY_SITE_WRITES))
            writer->copy->pointers_updated |= writer->origins[i];
    }
}

const char *stubs_add(struct assembly *out, const struct listing *listing, const uint64_t *origins,
                      const uint64_t *strict_origins, const struct rewrite_request *request,
                      struct rewritten *copy, uint32_t *registers)
{
    enum { FETCHED_AHEAD = 16, CODE_ALIGNMENT = 8 }; /* in instructions */
    struct writer writer = {out,
                            listing,
                            origins,
                            strict_origins,
                            request,
                            copy,
                            .header = listing->family->parameters_offset + copy->parameter_offset};
    *registers = most(*registers, JUDGE_REGISTERS);
    const char *problem = take_stock(&writer, *registers);
    if (problem)
        return problem;
    for (out->place = 0; out->place < listing->count; out->place++)
        emit_as_is(out, listing->steps[out->place].bits);

    struct site_finder finder;
    struct group group;
    for (sites_begin(&finder, listing, writer.spare); sites_next_group(&finder, &group);) {
        gather_probes(&writer, &group, (struct probe[GROUP_LIMIT]){0}, (uint8_t[GROUP_LIMIT]){0});
        copy->accesses += group.count;
    }
    copy->gap = finder.gap;
    bulk_gather(&writer);
    note_writes(&writer);
    size_parameter(&writer);

    /* What a warp usually runs lies together, in few lines of the instruction cache. */
    copy->fills_shared = request->fills_shared && shared_is_loaded(listing);
    if ((writer.cache_count && copy->accesses) || copy->fills_shared) {
        emit_prologue(&writer);
        if (copy->fills_shared)
            shared_emit_fill(&writer);
        emit_jump(out, 1);
    }
    uint32_t *doubts = calloc_or_die(listing->count, sizeof *doubts);
    sites_begin(&finder, listing, writer.spare);
    for (bool more = sites_next_group(&finder, &group); more;) {
        doubts[group.sites->index] = emit_quick_check(&writer, &group);
        more = sites_next_group(&finder, &group);
        leave_quick_check(&writer, more ? &group : NULL);
    }
    add_priming(&writer);
    bulk_add(&writer);
    if (request->checks_shared)
        shared_add(&writer);
    for (sites_begin(&finder, listing, writer.spare); sites_next_group(&finder, &group);) {
        need_judge(&writer, JUDGE_GLOBAL);
        if (request->watches)
            need_judge(&writer, JUDGE_WATCH);
        aim(out, doubts[group.sites->index], out->count);
        emit_second_copy(&writer, &group);
    }
    free(doubts);
    for (unsigned i = 0; i < FETCHED_AHEAD || out->count % CODE_ALIGNMENT; i++)
        emit(out, nothing(), 1);
    *registers += writer.took_spare;
    return NULL;
}
