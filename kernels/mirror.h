/* What the host passes to the kernel that brings a device's copy of the access table up to date. */
#pragma once

#include <stdint.h>

#define MIRROR_KERNEL_NAME "gpuguard_mirror"

enum { MIRROR_CHUNK_BYTES = 16 << 10, MIRROR_BATCH = 128, MIRROR_THREADS = 256 };

/* One block for each chunk. */
struct mirror_launch {
    uint64_t from, to;
    uint16_t chunks[MIRROR_BATCH];
};
