/* The library's start and end in a process. */
#pragma once

#include <stdbool.h>

/* The child of a fork after CUDA started. It cannot use CUDA, and gpuguard does nothing in it. */
bool lifecycle_is_forked_child(void);
