/* What a checked copy and the host say to each other.
 *
 * A copy has one more parameter than its kernel: a copy_header, a copy_bounds for each of its
 * guesses, if it checks views a view_bounds for each of its pointers, if it watches a copy_watch,
 * and then a copy_map. If it
 * picks pointers from an array among its arguments, a uint32_t for each 8 bytes of those follows:
 * the end of that pointer's buffer, as far as it shares the pointer's high word, rounded down to an
 * even number; or 1 if there is no such buffer. */
#pragma once

#include "access.h"
#include "view.h"

#include <stdint.h>

struct copy_header {
    uint64_t map;    /* a larger one in device memory, to use in place of the parameter's; or 0 */
    uint32_t ticket; /* names the launch or the graph's node; never 0 */
    uint32_t never_skip;         /* bad accesses are recorded, and go ahead */
    uint32_t shared_end;         /* of the block's shared memory, as an address in its window */
    uint32_t doubts_descriptors; /* a tensor descriptor among the arguments may leave its buffer */
    uint32_t watch;              /* what a copy that watches is to do in this launch */
    uint32_t shared_fill;
};

enum {
    COPY_WATCH_LOADS = 1, /* record those of unwritten global memory */
    COPY_WATCH_FOOTPRINTS = 2,
    COPY_WATCH_SHARED = 4, /* fill it as a block starts, and record loads of the pattern */
};

/* A copy_map follows it, whose allowed intervals are the buffers that are watched. */
struct copy_watch {
    uint64_t map; /* a larger one in device memory; or 0 */

    /* A buffer's footprint lies at this plus COPY_FOOTPRINT_SCALE times the low word of where the
     * map has the edge before that buffer's start. */
    uint64_t footprints;
    uint64_t early;        /* the address of an access_early; or 0 */
    uint32_t early_offset; /* from a footprint to that of the early accesses */
    uint32_t row_threads, layer_threads, block_threads;
    uint32_t padding[2];
};
enum { COPY_FOOTPRINT_SCALE = sizeof(struct access_footprint) / (2 * sizeof(uint64_t)) };

/* The values of an address register that are plainly fine, both included. */
struct copy_bounds {
    uint64_t first, last;
};

/* Divides all addresses into `count` intervals, which are forbidden and allowed in turn. The first
 * is forbidden, and begins at 0. One more edge ends the last. A map is aligned to 16 bytes.
 *
 * An allowed interval that begins at an odd address lies in the arena, and is allowed only where
 * the mailbox's `mapped` says that there is memory. */
struct copy_map {
    uint64_t count;
    uint64_t edges[];
};

/* The bytes of a map with so many forbidden zones, besides these and its first and last. */
enum { COPY_FIXED_ZONES = 2 };
static inline uint64_t copy_map_bytes(uint64_t zones)
{
    return sizeof(struct copy_map) + 2 * (zones + COPY_FIXED_ZONES + 2) * sizeof(uint64_t);
}

static inline uint64_t copy_watch_bytes(uint64_t buffers)
{
    return buffers ? sizeof(struct copy_watch) + 2 * (buffers + 2) * sizeof(uint64_t) : 0;
}

enum { COPY_RECORDS = 1 << 14, COPY_SEEN = 1 << 16 };

/* How bad an access was. From COPY_OUTSIDE on, it grows with the logarithm of the
 * distance from allowed memory. */
enum { COPY_OUTSIDE_VIEW = 1, COPY_PARTLY_OUTSIDE = 2, COPY_OUTSIDE = 3, COPY_MISALIGNED = 40 };
enum { COPY_UNWRITTEN = 41 }; /* it is recorded apart from those */

/* How an access describes itself to the judge. The lowest bits have the offset of its last byte, or
 * for a bulk copy its rank. */
enum { COPY_SITE_ALIGNMENT_AT = 5, COPY_SITE_FILLS = 1 << 10, COPY_SITE_INDEX_AT = 11 };
enum { COPY_SITE_READS = 1 << 5, COPY_SITE_WRITES = 1 << 6 }; /* where no alignment is checked */

/* Each 16 bytes arrive whole, so a record is complete when its three numbers agree. A bulk copy's
 * has the part from its first forbidden byte on, or 64 KiB of that. An address in shared memory has
 * the header's shared_end for its high word. One outside a view has that view's number in the high
 * byte of `last_byte`. */
struct copy_record {
    uint64_t address;
    uint32_t site; /* the instruction's index plus one, from COPY_SITE_INDEX_AT */
    uint32_t number;
    uint32_t ticket, copy;
    uint8_t level, was_skipped;
    uint16_t last_byte;
    uint32_t number_again;
    uint32_t block_x;
    uint16_t block_y, block_z;
    uint32_t thread; /* 10 bits each of x, y and z */
    uint32_t number_last;
};

/* In pinned host memory. Records are numbered from 1, and wrap around. */
struct copy_mailbox {
    struct {
        uint64_t begin, end;
    } mapped[ACCESS_UNITS]; /* by ACCESS_UNIT */
    uint32_t unskipped; /* the ticket of a launch whose bad accesses are to go ahead from now on */
    uint32_t padding[3];
    struct copy_record records[COPY_RECORDS];
};

/* In device memory, zeroed. An instruction is recorded again in a launch only if it does worse. */
struct copy_scratch {
    uint64_t seen[COPY_SEEN]; /* a level, and above it a ticket */
    uint32_t records;
};
