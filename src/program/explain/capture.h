/* Makes a saved launch of the guilty one. */
#pragma once

#include "common/options.h"
#include "explain/inputs.h"
#include "replay/saved.h"

/* Fills in all but the buffers' contents. Returns NULL, or why the launch cannot be run alone. Call
 * capture_release afterwards either way. */
const char *capture_begin(struct saved_launch *launch, const struct inputs *inputs,
                          const struct options *options);
void capture_release(struct saved_launch *launch);

/* These return false with errno set. */

/* Writes `bytes` as the contents of one buffer. */
bool capture_write_bytes(const char *directory, struct saved_launch *launch, size_t index,
                         const void *bytes);

/* Writes the code, and the buffers that were read. */
bool capture_write_inputs(const char *directory, struct saved_launch *launch,
                          const struct inputs *inputs);

/* Writes all that fits a saved launch, and lists in its `missing` what did not. */
bool capture_write_all(const char *directory, struct saved_launch *launch,
                       const struct inputs *inputs);
