/* The addresses around a buffer that no kernel may touch. */
#pragma once

#include "heap/allocation.h"

struct zone {
    uint64_t begin, end;
};

/* Those on both sides of a buffer, and of the one that it was declared in. */
enum { ZONES_LIMIT = 4 };

/* A graph's node is judged by the round of its capture, and other launches by this. */
#define ZONES_NOW UINT32_MAX

/* In a map, an odd end says that the arena goes on there; see copy_map. */
static inline uint64_t zones_even(uint64_t end)
{
    return end & ~UINT64_C(1);
}

/* Returns how many there are. Their ends are as a map has them. */
unsigned zones_around(const struct allocation *buffer, uint32_t round, struct zone zones[]);

/* What a kernel that was given the buffer may plainly use: nothing, once it has been freed or has
 * had a mark. False if that is not known. */
bool zones_allowed(const struct allocation *buffer, uint32_t round, struct zone *allowed);

/* The innermost of the buffers that the address is in or beside, or NULL. */
struct allocation *zones_owner(struct allocation *const *buffers, uint32_t count, uint64_t address);
