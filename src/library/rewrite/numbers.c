/* Tells from the instructions that make a store's value what kind of numbers a pointer is for. It
 * reads backwards and ignores branches, since each path makes the same kind. */
#include "rewrite/numbers.h"

#include "rewrite/origins.h"
#include "scan.h"

enum { REACH = 256, UNTOLD = -1 }; /* a constant, or a value that was only loaded, tells nothing */

enum {
    SELECT_FLOAT = 0x008,
    PERMUTE = 0x016,
    MULTIPLY = 0x020,
    ADD,
    MULTIPLY_ADD = 0x023,
    MULTIPLY_DOUBLE = 0x028,
    ADD_DOUBLE,
    MULTIPLY_ADD_DOUBLE = 0x02b,
    ADD_HALVES = 0x030,
    MULTIPLY_ADD_HALVES,
    MULTIPLY_HALVES,
    PACK = 0x03e,
    TO_INTEGER = 0x105,
    FUNCTION = 0x108,
    TO_LONG = 0x111,
};

static int type_made_by(const struct step *step)
{
    enum { PACKED_AT = 76, WIDENS_AT = 78, BRAIN_AT = 85 };
    static const int8_t packed[] = {SCAN_F16, SCAN_BF16, UNTOLD,    UNTOLD,
                                    UNTOLD,   UNTOLD,    SCAN_E5M2, SCAN_E4M3};
    switch (step->operation) {
    case MULTIPLY:
    case ADD:
    case MULTIPLY_ADD:
    case FUNCTION:
        return SCAN_F32;
    case MULTIPLY_DOUBLE:
    case ADD_DOUBLE:
    case MULTIPLY_ADD_DOUBLE:
        return SCAN_F64;
    case ADD_HALVES:
    case MULTIPLY_ADD_HALVES:
    case MULTIPLY_HALVES:
        return field(step->bits, FIRST_AT, 8) == RZ || field(step->bits, WIDENS_AT, 1) ? UNTOLD
               : field(step->bits, BRAIN_AT, 1)                                        ? SCAN_BF16
                                                                                       : SCAN_F16;
    case PACK:
        return packed[field(step->bits, PACKED_AT, 3)];
    case TO_INTEGER:
    case TO_LONG:
        return SCAN_OPAQUE;
    default:
        return step->result.formula == FORMULA_ADD_THREE ||
                       step->result.formula == FORMULA_ADD_TWO ||
                       step->result.formula == FORMULA_VECTOR_ADD ||
                       step->result.formula == FORMULA_SHIFT
                   ? SCAN_OPAQUE
                   : UNTOLD;
    }
}

/* Where it has the register whose value it passes on, or 0. A product of zeros serves as a move. */
static unsigned passes_on(const struct step *step)
{
    bool takes_register = field(step->bits, 9, 3) == REGISTER(0).form;
    if (step->operation == SELECT_FLOAT || step->operation == CODE_SELECT ||
        step->operation == PERMUTE)
        return FIRST_AT;
    if (step->result.formula == FORMULA_MULTIPLY_ADD && field(step->bits, FIRST_AT, 8) == RZ)
        return takes_register ? THIRD_AT : 0;
    return step->result.formula == FORMULA_MOVE && takes_register ? SECOND_AT : 0;
}

/* A division calls a function in its rare cases, and then takes over that one's result. */
static bool follows_call(const struct step *first, const struct step *step)
{
    while (step > first && passes_on(step))
        step--;
    return step->operation == CODE_CALL;
}

static int type_stored_by(const struct listing *listing, uint32_t index)
{
    unsigned number = field(listing->steps[index].bits, SECOND_AT, 8);
    for (uint32_t at = index; number != RZ && at-- > 0 && index - at < REACH;) {
        const struct step *step = &listing->steps[at];
        if (step->result.uniform || number - step->first_result >= step->result.registers)
            continue;
        if (!passes_on(step))
            return type_made_by(step);
        if (!follows_call(listing->steps, step))
            number = field(step->bits, passes_on(step), 8);
    }
    return UNTOLD;
}

/* One whose stores disagree has none. */
void numbers_find(const struct listing *listing, const uint64_t *origins, struct rewritten *copy)
{
    uint64_t told = 0;
    for (uint32_t i = 0; i < listing->count; i++) {
        const struct memory_form *form =
            family_memory_form(listing->family, listing->steps[i].operation);
        uint64_t origin = origins[i];
        if (!form || form->kind != MEMORY_STORE || form->space == SASS_SHARED ||
            form->space == SASS_LOCAL || origin > ORIGIN_POINTERS ||
            __builtin_popcountll(origin) != 1)
            continue;
        int type = type_stored_by(listing, i);
        uint8_t *pointee = &copy->pointees[__builtin_ctzll(origin)];
        if (type != UNTOLD)
            *pointee = told & origin && *pointee != type ? SCAN_OPAQUE : type;
        told |= type == UNTOLD ? 0 : origin;
    }
}
