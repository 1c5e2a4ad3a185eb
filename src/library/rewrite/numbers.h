/* Tells from the instructions that make a store's value what kind of numbers a pointer is for. */
#pragma once

#include "rewrite/listing.h"
#include "rewrite/rewrite.h"

/* Fills in the copy's `pointees`. */
void numbers_find(const struct listing *listing, const uint64_t *origins, struct rewritten *copy);
