/* The shadow table as the patches of --thorough see it. Without --thorough these do nothing.
 *
 * A guarded buffer is one entry for each unit of its slot. Any other buffer is surrounded by
 * poison, a bit for each forbidden byte. Memory that is described in neither way may be used
 * freely. Changes show at once, so they are made only where no unfinished kernel can be using the
 * memory. The lock inside is the last to be taken. */
#pragma once

#include "access.h"
#include "heap/block.h"

/* NULL without --thorough. */
extern struct access_table *bounds_table;

void bounds_start(void);
void bounds_set_arena(uint64_t start, uint64_t size);

/* Allows [begin, end) and nothing else in the arena slot. */
void bounds_allow(const struct slot *slot, uint64_t begin, uint64_t end);

void bounds_poison(uint64_t address, uint64_t size, bool poisoned);

/* Describes the buffer that has just been given this block and slot; and undoes that. */
void bounds_occupy(const struct block *block, const struct slot *slot);
void bounds_vacate(const struct block *block, const struct slot *slot);
