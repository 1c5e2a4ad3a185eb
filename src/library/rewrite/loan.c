/* Finds a check its predicate. */
#include "rewrite/loan.h"

#include "base/platform.h"
#include "rewrite/judge.h"
#include "rewrite/liveness.h"

enum { LENDER_AT = -CALLER_STACK_BYTES };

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

struct loan arrange_loan(struct writer *writer, const struct site *site)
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
void emit_settling(struct assembly *out)
{
    emit(out, nothing(), STALL_FAR | WAITS(ALL_SCOREBOARDS));
    emit(out, nothing(), STALL_FAR);
}

void emit_borrowing(struct assembly *out, struct loan loan)
{
    if (loan.keeper_is_spilled) {
        emit_settling(out);
        emit(out, spill(LENDER_AT, 4, loan.keeper), STALL_BOARD | READS(0));
    }
    if (loan.keeper)
        emit(out, save_predicates(loan.keeper, 1 << loan.predicate),
             STALL_CHAIN | WAITS(loan.keeper_is_spilled));
}

void emit_repayment(struct assembly *out, struct loan loan)
{
    if (loan.keeper)
        emit(out, restore_predicates(loan.keeper, 1 << loan.predicate), STALL_FAR);
    if (loan.keeper_is_spilled) {
        emit(out, unspill(loan.keeper, 4, LENDER_AT), STALL_BOARD | SETS(0));
        emit(out, nothing(), STALL_BOARD | WAITS(1));
    }
}
