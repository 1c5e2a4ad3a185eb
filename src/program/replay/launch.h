/* Runs a saved launch in this process, as an ordinary CUDA program would. */
#pragma once

#include "replay/saved.h"

enum { LAUNCH_KERNEL_FAILED = 1, LAUNCH_CHANGED_WATCHED };

/* Up to eight bytes of one of the launch's buffers. A `size` of 0 stands for none. */
struct launch_place {
    size_t buffer;
    uint64_t offset, size;
};

/* Returns the exit status: 0, one of the above, or EXIT_GPUGUARD_FAILED if the kernel could not be
 * started. It complains of a failure, and changes the launch's arguments. */
int launch_saved(struct saved_launch *launch, struct launch_place watched);
