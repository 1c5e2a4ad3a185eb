/* Recognises a native stack without unwinding it, by the places where its return addresses lie.
 *
 * `base` is the top of the innermost frame, and a place is a count of words above it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Finds the places of the calling thread's `count` return addresses, innermost first. */
void stack_shape_take(uint32_t *places, void *const *addresses, uint32_t count, void *const *base);

/* Whether each address is in its place now. Never on a coroutine's or a signal handler's stack. */
bool stack_shape_fits(const uint32_t *places, void *const *addresses, uint32_t count,
                      void *const *base);
