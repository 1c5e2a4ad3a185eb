/* Guesses which pointer each address was computed from, by following its high word. */
#include "rewrite/origins.h"

#include "base/fatal.h"

#include <stdlib.h>
#include <string.h>

enum { UNIFORM_PLACES = 256, STACK_PLACES = 336, PLACES = 528, TARGET_LIMIT = 1 << 15 };
enum { VARIABLE_BANK = 4, INDEXED_UNIFORM = 0x0bb };

/* Many words that are zero are no pointers, and must leave room for those that are. */
enum { NULL_LIMIT = REWRITE_POINTERS / 4 * 3, RETRIES = 8 };

struct origins {
    uint64_t of[PLACES];
};

struct tracer {
    const struct listing *listing;
    const struct rewrite_request *request;
    const uint64_t *variables;
    size_t variable_count;
    struct rewritten *copy;
    uint8_t *labels; /* of each step */
    uint8_t *words;  /* the request's, less those that have been found to lead to no address */
    unsigned nulls;
    bool is_crowded; /* a word has gone without a bit */
    bool is_strict;
    struct origins now;
};

static uint64_t bit_of(struct tracer *tracer, struct rewrite_pointer pointer, bool is_null)
{
    struct rewritten *copy = tracer->copy;
    for (uint32_t i = 0; i < copy->pointer_count; i++) {
        if (copy->pointers[i].variable == pointer.variable &&
            copy->pointers[i].offset == pointer.offset)
            return UINT64_C(1) << i;
    }
    if (copy->pointer_count == REWRITE_POINTERS || (is_null && tracer->nulls == NULL_LIMIT)) {
        tracer->is_crowded = true;
        return is_null ? 0 : ORIGIN_ARRAY;
    }
    tracer->nulls += is_null;
    copy->pointers[copy->pointer_count] = pointer;
    return UINT64_C(1) << copy->pointer_count++;
}

static uint64_t constant(struct tracer *tracer, bits instruction, unsigned word)
{
    uint32_t offset = (field(instruction, 0, 9) == CODE_LOAD_UNIFORM ? field(instruction, 37, 17)
                                                                     : field(instruction, 38, 16)) +
                      4 * word;
    uint32_t bank = field(instruction, 54, 5);
    if (offset % 8 != 4)
        return 0;
    if (bank == VARIABLE_BANK && offset / 8 < tracer->variable_count &&
        tracer->variables[offset / 8])
        return bit_of(tracer, (struct rewrite_pointer){tracer->variables[offset / 8], 0}, false);
    if (bank != 0)
        return bank == REWRITE_USER_BANK ? ORIGIN_MEMORY : 0;
    if (offset > 4 && offset == tracer->listing->family->window_offset + 4)
        return ORIGIN_WINDOW;
    offset -= tracer->listing->family->parameters_offset + 4;
    enum word_kind kind =
        offset / 8 < tracer->request->word_count ? tracer->words[offset / 8] : WORD_OTHER;
    return kind == WORD_OTHER
               ? 0
               : bit_of(tracer, (struct rewrite_pointer){0, offset}, kind == WORD_NULL);
}

static unsigned place_of(unsigned number, bool uniform)
{
    return uniform ? UNIFORM_PLACES + number % (STACK_PLACES - UNIFORM_PLACES) : number;
}

static uint64_t in_register(const struct tracer *tracer, const struct step *step, unsigned first,
                            bool uniform, unsigned word)
{
    struct place place =
        instruction_register(listing_instruction(tracer->listing, step), first, uniform);
    return place.number == RZ ? 0 : tracer->now.of[place_of(place.number + word, uniform)];
}

static uint64_t first_operand(const struct tracer *tracer, const struct step *step, unsigned word)
{
    return in_register(tracer, step, FIRST_AT, step->result.uniform, word);
}

/* The form says which of the second and third lies in bits 32 to 63, and as what. */
static uint64_t later_operand(struct tracer *tracer, const struct step *step, bool third,
                              unsigned word)
{
    unsigned form = field(step->bits, 9, 3);
    if (third != (form == 2 || form == 3 || form == 7))
        return in_register(tracer, step, THIRD_AT, step->result.uniform, word);
    if (form == 2 || form == 4)
        return 0;
    if (form == 3 || form == 5)
        return constant(tracer, step->bits, word);
    return in_register(tracer, step, SECOND_AT, form != 1 || step->result.uniform, word);
}

/* 0 if it is not followed. */
static unsigned stack_place(const struct step *step, unsigned word)
{
    uint32_t place = STACK_PLACES + field(step->bits, 40, 24) / 4 + word;
    bool known = field(step->bits, FIRST_AT, 8) == STACK_POINTER && place < PLACES;
    return known ? place : 0;
}

static uint64_t loaded(const struct tracer *tracer, const struct step *step, uint64_t source)
{
    unsigned label = tracer->labels[step - tracer->listing->steps];
    return source | (label ? UINT64_C(1) << label : 0);
}

bool origins_picks_pointer(const struct step *step)
{
    bool is_indexed =
        step->operation == INDEXED_UNIFORM ||
        (step->operation == CODE_LOAD_CONSTANT && field(step->bits, FIRST_AT, 8) != RZ &&
         !field(step->bits, UNIFORM_OPERAND_BIT, 1));
    return is_indexed && step->result.registers == 2 && !field(step->bits, 54, 5) &&
           !field(step->bits, 78, 2);
}

static uint64_t indexed_constant(const struct tracer *tracer, const struct step *step)
{
    return loaded(tracer, step, field(step->bits, 54, 5) ? ORIGIN_MEMORY : ORIGIN_ARRAY);
}

static uint64_t other_result(struct tracer *tracer, const struct step *step, unsigned word)
{
    enum { TO_UNIFORM = 0x0ca, OLD_TO_UNIFORM = 0x1c2, UNIFORM = 0x080 };
    switch (step->operation) {
    case CODE_SELECT:
    case CODE_SELECT | UNIFORM:
        return first_operand(tracer, step, word) | later_operand(tracer, step, false, word);
    case TO_UNIFORM:
    case OLD_TO_UNIFORM:
    case CODE_SHUFFLE:
        return in_register(tracer, step, FIRST_AT, false, 0);
    case INDEXED_UNIFORM:
        return indexed_constant(tracer, step);
    case CODE_LOAD_LOCAL: {
        /* What is not followed is most often a copy of the parameters. */
        unsigned place = stack_place(step, word);
        return place ? tracer->now.of[place] : loaded(tracer, step, ORIGIN_ARRAY);
    }
    default:
        return family_memory_form(tracer->listing->family, step->operation)
                   ? loaded(tracer, step, ORIGIN_MEMORY)
                   : 0;
    }
}

/* Only what is added carries an origin: a factor is an index or a stride. */
static uint64_t result(struct tracer *tracer, const struct step *step, unsigned word)
{
    bool times_one = field(step->bits, 9, 3) == NUMBER(0).form && (uint32_t)(step->bits >> 32) == 1;
    switch (step->result.formula) {
    case FORMULA_MOVE:
    case FORMULA_SHIFT_ADD:
        return later_operand(tracer, step, false, word);
    case FORMULA_ADD_TWO:
    case FORMULA_VECTOR_ADD:
        return first_operand(tracer, step, word) | later_operand(tracer, step, false, word);
    case FORMULA_ADD_THREE:
    case FORMULA_LOGIC:
        return first_operand(tracer, step, word) | later_operand(tracer, step, false, word) |
               later_operand(tracer, step, true, word);
    case FORMULA_MULTIPLY_ADD:
        return later_operand(tracer, step, true, word) |
               (times_one && step->result.registers == 1 ? first_operand(tracer, step, 0) : 0);
    case FORMULA_INDEXED_CONSTANT:
    case FORMULA_INDEXED_UNIFORM_CONSTANT:
        if (field(step->bits, FIRST_AT, 8) != RZ)
            return indexed_constant(tracer, step);
        return constant(tracer, step->bits, word);
    case FORMULA_CONSTANT:
        return constant(tracer, step->bits, word);
    default:
        return other_result(tracer, step, word);
    }
}

/* A guarded result is mostly used under the same guard, so it too replaces what was there. */
static void run(struct tracer *tracer, const struct step *step)
{
    enum { WIDEST = 4 };
    struct sass_access access;
    if (step->operation == CODE_STORE_LOCAL &&
        instruction_access(listing_instruction(tracer->listing, step), &access)) {
        for (unsigned word = 0; word < access.size / 4; word++) {
            unsigned place = stack_place(step, word);
            if (place)
                tracer->now.of[place] = in_register(tracer, step, SECOND_AT, false, word);
        }
    }
    uint64_t results[WIDEST];
    unsigned count = step->result.registers <= WIDEST ? step->result.registers : 0;
    uint64_t *places = &tracer->now.of[place_of(step->first_result, step->result.uniform)];
    bool may_stay = tracer->is_strict && field(step->bits, GUARD_AT, 4) != PT;
    for (unsigned word = 0; word < count; word++)
        results[word] = result(tracer, step, word) | (may_stay ? places[word] : 0);
    memcpy(places, results, count * sizeof *results);
}

static bool merge(struct origins *into, const struct origins *from)
{
    uint64_t news = 0;
    for (unsigned i = 0; i < PLACES; i++) {
        news |= from->of[i] & ~into->of[i];
        into->of[i] |= from->of[i];
    }
    return news;
}

static uint64_t origin_at(const struct tracer *tracer, const struct step *step)
{
    struct sass_bulk bulk;
    if (instruction_bulk(listing_instruction(tracer->listing, step), &bulk))
        return tracer->now.of[place_of(bulk.address + 1, true)];
    return origins_picks_pointer(step) ? indexed_constant(tracer, step)
                                       : in_register(tracer, step, FIRST_AT, false, 1);
}

struct target {
    struct origins origins;
    bool reached, due;
};

/* Runs on from a target to the next. A call is stepped over, so that callers do not get mixed. */
static void run_from(struct tracer *tracer, uint32_t index, struct target **targets,
                     uint64_t *found)
{
    const struct listing *listing = tracer->listing;
    tracer->now = targets[index]->origins;
    targets[index]->due = false;
    for (bool goes_on = true; goes_on; index++) {
        const struct step *step = &listing->steps[index];
        found[index] = origin_at(tracer, step);
        run(tracer, step);
        goes_on = false;
        FOR_EACH_EDGE (edge, listing, step) {
            struct target *next = targets[edge->to];
            goes_on |= !next;
            if (next && edge->kind != EDGE_RETURN) {
                next->due |= merge(&next->origins, &tracer->now) || !next->reached;
                next->reached = true;
            }
        }
    }
}

static void trace(struct tracer *tracer, struct target **targets, uint64_t *found)
{
    targets[0]->due = true;
    for (bool any = true; any;) {
        any = false;
        for (uint32_t i = 0; i < tracer->listing->count; i++) {
            if (targets[i] && targets[i]->due)
                run_from(tracer, i, targets, found), any = true;
        }
    }
}

/* A struct's unused sizes and strides can take all the bits, ahead of a pointer that is null in
 * this launch only. Returns whether there were any such words, which the next trace passes over. */
static bool make_room(struct tracer *tracer, const uint64_t *found)
{
    const struct listing *listing = tracer->listing;
    struct rewritten *copy = tracer->copy;
    uint64_t used = 0;
    for (uint32_t i = 0; i < listing->count; i++) {
        const struct step *step = &listing->steps[i];
        if (listing_global_form(listing, step) ||
            instruction_bulk(listing_instruction(listing, step), &(struct sass_bulk){0}))
            used |= found[i];
    }
    bool any = false;
    for (uint32_t i = 0; i < copy->pointer_count; i++) {
        if (!(used >> i & 1) && !copy->pointers[i].variable) {
            tracer->words[copy->pointers[i].offset / 8] = WORD_OTHER;
            any = true;
        }
    }
    return any;
}

uint64_t *origins_find(const struct listing *listing, const struct rewrite_request *request,
                       const uint64_t *variables, size_t variable_count, bool is_strict,
                       struct rewritten *copy)
{
    size_t target_count = 1;
    for (uint32_t i = 1; i < listing->count; i++)
        target_count += listing->steps[i].is_target;
    if (target_count > TARGET_LIMIT)
        return NULL;
    struct tracer tracer = {listing,        request,      variables,
                            variable_count, .copy = copy, .is_strict = is_strict};
    struct target *all = calloc_or_die(target_count, sizeof *all), *next = all;
    struct target **targets = calloc_or_die(listing->count, sizeof(struct target *));
    uint64_t *found = calloc_or_die(listing->count, sizeof *found);
    tracer.labels = calloc_or_die(listing->count, 1);
    for (uint32_t i = 0, loads = 0, picks = 0; i < listing->count; i++) {
        const struct step *step = &listing->steps[i];
        targets[i] = !i || step->is_target ? next++ : NULL;
        if (origins_picks_pointer(step))
            tracer.labels[i] = ORIGIN_PICKS_AT + picks++ % (64 - ORIGIN_PICKS_AT);
        else if (step->result.registers > 1 && family_memory_form(listing->family, step->operation))
            tracer.labels[i] = ORIGIN_LOADS_AT + loads++ % (ORIGIN_PICKS_AT - ORIGIN_LOADS_AT);
    }
    tracer.words =
        memcpy(calloc_or_die(request->word_count, 1), request->words, request->word_count);
    trace(&tracer, targets, found);
    for (int left = RETRIES; left && !is_strict && tracer.is_crowded && make_room(&tracer, found);
         left--) {
        copy->pointer_count = tracer.nulls = tracer.is_crowded = 0;
        memset(all, 0, target_count * sizeof *all);
        trace(&tracer, targets, found);
    }
    free(tracer.words);
    free(tracer.labels);
    free(targets);
    free(all);
    return found;
}
