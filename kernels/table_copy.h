/* What the host passes to the kernel that brings a device's copy of the access table up to date. */
#pragma once

#include <stdint.h>

#define TABLE_COPY_KERNEL_NAME "gpuguard_table_copy"

enum { TABLE_COPY_CHUNK_BYTES = 16 << 10, TABLE_COPY_BATCH = 128, TABLE_COPY_THREADS = 256 };

/* One block for each chunk. */
struct table_copy_launch {
    uint64_t from, to;
    uint16_t chunks[TABLE_COPY_BATCH];
};
