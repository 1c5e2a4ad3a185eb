/* The buffers as the patches of --thorough see it. Without --thorough these do nothing.
 *
 * A guarded buffer is one entry for each unit of its slot. Any other buffer is surrounded by
 * poison, a bit for each forbidden byte. Memory that is described in neither way may be used
 * freely. Changes can show at once, so they are made only where no unfinished kernel can be using
 * the memory. */
#pragma once

#include "access.h"
#include "base/platform.h"
#include "model/stream.h"
#include "table_copy.h"

#define BOUNDS_BYTES round_up(sizeof(struct access_table), TABLE_COPY_CHUNK_BYTES)

/* NULL without --thorough. */
extern struct access_table *bounds_table;

void bounds_start(void);
void bounds_set_arena(uint64_t start, uint64_t size);

/* Allows [begin, end) and nothing else in the slot of the arena at `start`. */
void bounds_allow(uint64_t start, uint64_t span, uint64_t begin, uint64_t end);

void bounds_poison(uint64_t address, uint64_t size, bool poisoned);

void bounds_add_variable(uint64_t address, uint64_t size);

/* Makes this range the `index`th of the marks. The caller sets their count. */
void bounds_set_mark(uint32_t index, struct access_bounds range);

/* Call it after writing to a field of the table directly. */
void bounds_mark_changed(const void *field);

/* Grows with each change, and is never 0. */
uint64_t bounds_version(void);

/* Lists up to a batch of the chunks that have changed since a version, from *next on, and moves
 * that past them. Returns how many. Since version 0, it lists all that a new copy needs. */
uint32_t bounds_changes(uint64_t since, uint32_t *next, uint16_t chunks[TABLE_COPY_BATCH]);
