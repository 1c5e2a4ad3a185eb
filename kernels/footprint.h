/* A footprint says which bytes of one buffer an operation has read and written.
 *
 * It has room for 128 lines of 64 bytes. A larger buffer is divided into up to 128 equal parts, and
 * one line of each is followed. Which one varies, or they would all be the same column of a matrix.
 */
#pragma once

#include <stdint.h>

enum {
    FOOTPRINT_LINE = 64,
    FOOTPRINT_LINES = 128,
    FOOTPRINT_BITS = FOOTPRINT_LINES * FOOTPRINT_LINE,
    FOOTPRINT_WORDS = FOOTPRINT_BITS / 32,
    FOOTPRINT_UNSAMPLED = FOOTPRINT_BITS,
    FOOTPRINT_BUFFERS = 256, /* for one launch */
    FOOTPRINT_PROBES = 8,
};

#define FOOTPRINT_SPREAD 0x9e3779b1U
enum { FOOTPRINT_SPREAD_SHIFT = 7 };

enum { FOOTPRINT_READ, FOOTPRINT_WRITTEN };

/* In a footprint's `begin`. Accesses count in those with these bits as well as in their buffer's.
 */
#define FOOTPRINT_EARLY (UINT64_C(1) << 63)  /* before the kernel had waited for the one ahead */
#define FOOTPRINT_POOLED (UINT64_C(1) << 62) /* of a node's tensor in its graph's pool */

struct access_footprint {
    unsigned long long begin; /* the buffer's address; 0 while the entry is free */
    uint32_t has_atomics;
    uint32_t node; /* of its graph, counted from 1; 0 for a whole launch */
    uint32_t bytes[2][FOOTPRINT_WORDS];
};

#ifdef __CUDACC__
#define FOOTPRINT_FUNCTION static __device__ __forceinline__
#define FOOTPRINT_LEADING_ZEROS __clzll
#else
#define FOOTPRINT_FUNCTION static inline
#define FOOTPRINT_LEADING_ZEROS __builtin_clzll
#endif

/* A part has 2 to this power of lines. `span` is not 0. */
FOOTPRINT_FUNCTION uint32_t footprint_shift(uint64_t span)
{
    return 63 - (uint32_t)FOOTPRINT_LEADING_ZEROS((span - 1) / FOOTPRINT_BITS * 2 | 1);
}

/* The line that is followed in a part, counted from the buffer's start. */
FOOTPRINT_FUNCTION uint64_t footprint_line(uint32_t part, uint32_t shift)
{
    return (uint64_t)part << shift |
           (part * FOOTPRINT_SPREAD >> FOOTPRINT_SPREAD_SHIFT & ((1u << shift) - 1));
}

/* The bit that stands for the byte at `offset`, or FOOTPRINT_UNSAMPLED. */
FOOTPRINT_FUNCTION uint32_t footprint_bit(uint64_t offset, uint64_t span)
{
    uint32_t shift = footprint_shift(span), part = (uint32_t)(offset / FOOTPRINT_LINE >> shift);
    if (offset / FOOTPRINT_LINE != footprint_line(part, shift))
        return FOOTPRINT_UNSAMPLED;
    return part * FOOTPRINT_LINE + (uint32_t)offset % FOOTPRINT_LINE;
}
