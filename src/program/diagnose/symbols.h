/* Host addresses to functions and lines, from the binaries on this machine. */
#pragma once

#include "diagnose/diagnose.h"

/* Appends the frames of the call at `address`, an ELF address in the file at `path`. With no such
 * file the one frame has only the path and the address. The frames are shared: do not change them.
 */
void symbols_add_frames(struct diagnoser *diagnoser, const char *path, uint64_t address,
                        json_t *frames);

/* Makes the next look-up in each file check that the file has not been replaced. */
void symbols_recheck_files(struct diagnoser *diagnoser);
