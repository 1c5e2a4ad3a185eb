/* The sub-allocations that a program declares through gpuguard.h. Their red zones are canaries. */
#pragma once

#include "heap/heap.h"

/* These take their own locks. */

/* Returns NULL, or why the declaration was ignored. */
const char *declared_add(uint64_t address, uint64_t size, uint64_t red_zone, struct stream *stream,
                         uint32_t stack);

/* False if no declared buffer starts there. */
bool declared_release(uint64_t address, struct stream *stream, uint32_t stack);

/* These need the state lock. */

bool declared_within(uint64_t address, uint64_t size);

/* Forgets the declarations and annotated pools in a buffer that is being freed. */
void declared_release_within(const struct allocation *outer, uint32_t stack);
