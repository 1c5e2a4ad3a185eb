/* Which addresses of the arena are mapped, as a table that checked copies read. A range enters it
 * before it is mapped and leaves after it is unmapped, so it needs no order with any stream. */
#pragma once

#include "heap/zones.h"

void mapped_set_arena(uint64_t start, uint64_t size);

/* Empty until the arena has been reserved. */
struct zone mapped_arena(void);

/* In the slot at `start`, only the `bytes` from `base` on may be mapped. */
void mapped_note(uint64_t start, uint64_t span, uint64_t base, uint64_t bytes);

/* Shows the table at this address too, in place of what is there. It has a zone for each unit, in
 * the order of ACCESS_UNIT. */
void mapped_show_at(void *address);
