/* Runs a saved launch in this process, as an ordinary CUDA program would. */
#pragma once

#include "replay/saved.h"

enum { LAUNCH_KERNEL_FAILED = 1 };

/* Returns the exit status: 0, LAUNCH_KERNEL_FAILED, or EXIT_GPUGUARD_FAILED if the kernel could not
 * be started. It complains of either failure, and changes the launch's arguments. */
int launch_saved(struct saved_launch *launch);
