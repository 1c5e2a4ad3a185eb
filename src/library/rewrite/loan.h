/* Finds a check its predicate. */
#pragma once

#include "rewrite/sites.h"
#include "rewrite/writer.h"

/* The predicate that a check works with. If none is spare, a register keeps its value meanwhile. */
struct loan {
    unsigned predicate, keeper;
    bool keeper_is_spilled;
};

struct loan arrange_loan(struct writer *writer, const struct site *site);

/* These two emit nothing for a predicate that is spare. */
void emit_borrowing(struct assembly *out, struct loan loan);
void emit_repayment(struct assembly *out, struct loan loan);

/* After this, every register has its value, and can be put aside. */
void emit_settling(struct assembly *out);
