/* Which predicates a check may overwrite, and what it has to wait for. */
#pragma once

#include "rewrite/listing.h"

/* Fills in `live` and `in_flight`. It also gives a scoreboard to each slow instruction that has
 * none, so that waiting for all of them means that every register has been written. */
void liveness_compute(struct listing *listing);

/* The predicates that nothing needs or is about to write, once the step's waits are over. */
uint8_t liveness_spare_predicates(const struct step *step, unsigned waits);

/* The scoreboards behind which some of these predicates may still be written before the step. */
unsigned liveness_scoreboards_of(const struct step *step, uint8_t predicates);
