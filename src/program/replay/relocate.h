/* Makes the pointers among a saved launch's arguments and data point to the replay's buffers. */
#pragma once

#include "replay/saved.h"

/* A parameter of eight bytes may be a base pointer less an offset, so it is moved with a buffer
 * this far away. In a struct or in data, two small integers side by side could pass for such a
 * pointer, so there a word has to be in the buffer or touch it. */
#define RELOCATE_PARAMETER (UINT64_C(256) << 20)
#define RELOCATE_DATA 1

/* Nothing says which words are pointers, so it moves each aligned one within `reach` of a buffer.
 * `copies` has the new address of each of the launch's buffers. */
void relocate(const struct saved_launch *launch, const uint64_t *copies, void *bytes, size_t size,
              uint64_t reach);
