/* The explaining helper: looks for the cause of one finding while the program waits. */
#pragma once

#include "common/options.h"

/* Explains the incident at `offset`, saves its launch under `save_directory` unless that is NULL,
 * and sends the library the result. Returns the exit status. */
int explain_main(const char *record, uint64_t offset, const struct options *options,
                 const char *save_directory);
