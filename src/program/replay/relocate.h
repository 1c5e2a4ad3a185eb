/* Makes the pointers among a saved launch's arguments and data point to the replay's buffers. */
#pragma once

#include "replay/saved.h"

/* Nothing says which words are pointers. An aligned one counts if it is in a buffer or within this
 * many bytes of one, as a base pointer less an offset can be. */
#define RELOCATE_REACH (UINT64_C(256) << 20)

/* `copies` has the new address of each of the launch's buffers. */
void relocate(const struct saved_launch *launch, const uint64_t *copies, void *bytes, size_t size);
