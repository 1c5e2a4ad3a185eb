/* Tells from a kernel's machine code what orders its threads. Offsets are those of instructions. */
#pragma once

#include "evidence/plain_access.h"

/* False for a kernel with barrier objects, cluster barriers, fences or flags, and when in doubt. */
bool ordering_is_by_barriers(struct machine_code code);

/* Whether an instruction that a whole warp makes together, such as a shuffle, can lie between the
 * two. */
bool ordering_joins_lanes(struct machine_code code, uint64_t earlier, uint64_t later);

/* Whether the kernel lets the next one start before it has ended itself. */
bool ordering_has_trigger(struct machine_code code);

/* Whether a store to global memory puts back a sum with what was just loaded from there. */
bool ordering_is_update(struct machine_code code, uint64_t offset);
