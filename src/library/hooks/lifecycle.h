/* The library's start and end in a process. */
#pragma once

#include <stdbool.h>

/* Does what loading the library does, once. Another library's constructor can call a hook first. */
void lifecycle_prepare(void);

/* The child of a fork after CUDA started. It cannot use CUDA, and gpuguard does nothing in it. */
bool lifecycle_is_forked_child(void);
