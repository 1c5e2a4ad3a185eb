/* What the parts of a judge share: its registers, its schedule, and the search of a map. */
#pragma once

#include "rewrite/judge.h"

/* Registers. A to F are scratch; pairs start at even ones, and C to F are stored as one. */
enum { LOW = JUDGE_ADDRESS, HIGH, A = 8, A2, B, B2, C, D, E, F, LAST_BYTE, G, LEVEL, PREDICATES };
enum { GOES, FIRST, SECOND, THIRD, FOURTH }; /* predicates */

#define SLOW (STALL_BOARD | SETS(0))

/* These two wait for the latest SLOW one. After the second, a predicate can guard. */
void alu(struct assembly *out, bits instruction);
void condition(struct assembly *out, bits instruction);

/* Leaves the address's interval in B and C, in THIRD whether that is allowed, and in A where the
 * map has the edge before it. The map is at `map` in bank 0, unless the word at `larger` has
 * another. */
void search(struct assembly *out, uint32_t larger, uint32_t map);
