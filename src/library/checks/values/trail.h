/* Where the NaNs, infinities and unwritten words in each buffer came from. */
#pragma once

#include "heap/allocation.h"
#include "model/log.h"
#include "scan.h"

enum { TRAIL_CARRIERS = 4 };

/* A launch, a copy or a memset. There is none without an `api`. */
struct trail_step {
    struct kernel *kernel; /* held for good */
    const char *api;
    uint32_t stack;
    uint32_t node;   /* as in a scan_occasion */
    uint64_t launch; /* an id */
    struct stream *stream;
};

struct trail_origin {
    struct trail_step step; /* that made the values; for unwritten ones, that last wrote the rest */
    enum scan_class class;
    const struct allocation *record; /* NULL if there is no origin. It may have been reused */
    struct record_allocation buffer;
    struct record_view layout;
    uint64_t first, end, bytes;
};

struct trail {
    struct trail_origin origin;
    struct trail_origin cause;                  /* of a NaN: what its kernel was given */
    struct trail_step carriers[TRAIL_CARRIERS]; /* the first ones, and the last */
    uint32_t carrier_count;
};

struct taint {
    struct trail trails[SCAN_CLASSES];
};

/* Takes in what the scans have found so far, and reports what has reached the host. */
void trail_follow(void);
