/* The kernel that looks for NaNs, infinities and unwritten words, and what it tells the host. */
#pragma once

#include <stdint.h>

#define SCAN_KERNEL_NAME "gpuguard_scan"

enum {
    SCAN_THREADS = 256,
    SCAN_VECTOR_BYTES = 16,
    SCAN_TASKS = 24,
    SCAN_TALLIES = 1 << 15,
    SCAN_FLAGGED = 1 << 16,
    SCAN_RECORDS = 1 << 15,
};

enum scan_type { SCAN_OPAQUE, SCAN_F64, SCAN_F32, SCAN_F16, SCAN_BF16, SCAN_E5M2, SCAN_E4M3 };

/* An unwritten element does not count as a NaN. */
enum scan_class { SCAN_NAN, SCAN_INFINITY, SCAN_UNWRITTEN, SCAN_CLASSES };

enum {
    SCAN_PART = 1,    /* not all of its buffer */
    SCAN_TO_HOST = 2, /* these bytes are about to reach the host */
    SCAN_NEW = 4,     /* nothing had been given its buffer before */
};

struct scan_task {
    uint64_t address, size;
    uint64_t owner; /* the host's record of the buffer, */
    uint32_t id;    /* and the low half of its id */
    uint8_t type, flags;
    uint8_t share_bits; /* a block looks at 2 to this power of bytes */
};

#ifdef __CUDACC__
#define SCAN_FUNCTION static __device__ inline
#else
#define SCAN_FUNCTION static inline
#endif

SCAN_FUNCTION uint32_t scan_blocks(const struct scan_task *task)
{
    return (uint32_t)((task->address % SCAN_VECTOR_BYTES + task->size) >> task->share_bits) + 1;
}

/* Says what the scan follows, and comes back unchanged. With no `api` it follows nothing. */
struct scan_occasion {
    uint64_t api;
    uint64_t launch; /* an id, or the serial number of a node's replay; 0 for a copy or a memset */
    uint64_t reads;  /* a bit for each of a kernel's buffers; or the record of a copy's source */
    uint32_t node;   /* counted from 1 */
    uint32_t stack;
};

/* In bytes, from the task's address. */
struct scan_extent {
    unsigned long long bytes, inverted_first, end;
};

struct scan_tally {
    struct scan_extent found[SCAN_CLASSES];
    uint32_t finished_blocks; /* in a launch's first */
};

/* In device memory. Tallies are zero between launches. */
struct scan_scratch {
    struct scan_tally tallies[SCAN_TALLIES];
    uint32_t flagged[SCAN_FLAGGED]; /* the ids of buffers in which something was last found */
    uint32_t records;
};

/* A task has one if it found something, or if its buffer no longer holds what it did. A launch's
 * records follow each other. */
struct scan_record {
    struct scan_occasion occasion;
    struct scan_task task;
    struct scan_extent found[SCAN_CLASSES];
    uint32_t count;  /* of its launch's records */
    uint32_t number; /* from 1; written last */
};

struct scan_launch {
    struct scan_scratch *scratch;
    struct scan_record *records; /* a ring in pinned memory */
    uint32_t first_tally, count;
    struct scan_occasion occasion;
    struct scan_task tasks[SCAN_TASKS];
};
