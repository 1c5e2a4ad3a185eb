/* The code that decides about an access which is not plainly fine, and records a bad one. */
#pragma once

#include "rewrite/assembler.h"
#include "rewrite/rewrite.h"

/* A kernel has one of each kind that it needs. */
enum judge_kind {
    JUDGE_GLOBAL, /* its verdict is whether the access is to go ahead */
    JUDGE_BULK,   /* whether all of a tensor lies in its buffer. The copy always goes ahead */
    JUDGE_SHARED, /* none: it records the access of each thread that takes part */
    JUDGE_WATCH,  /* none, for these two: see watch.h */
    JUDGE_WATCH_SHARED,
    JUDGE_KINDS
};

/* The registers that a caller has put aside. Whole warps call and return together. */
enum {
    JUDGE_ADDRESS = 4, /* and the next */
    JUDGE_RETURN = 6,  /* an offset in the kernel */
    JUDGE_SITE = 7,    /* as in a record, with more below the index; 0 for a thread that sits out */
    JUDGE_VERDICT = JUDGE_ADDRESS,
    JUDGE_REGISTERS = 22, /* the count that a kernel needs for it */
};

/* Below the stack pointer, the first bytes are the caller's and the next the judge's. Then comes
 * what a bulk copy passes: the address of a range's last byte in both places, or a tensor's
 * coordinates. Any other access passes where its view_bounds lie in bank 0, or 0. */
enum {
    CALLER_STACK_BYTES = 24,
    JUDGE_VIEW_AT = -80,
    JUDGE_LAST_AT = -80,
    JUDGE_WHOLE_AT = -88,
    JUDGE_COORDINATES_AT = -112,
    JUDGE_STACK_BYTES = 112
};

/* Three uniform registers remember an allowed interval, as far as it shares one high word. */
enum { CACHE_HIGH, CACHE_BEGIN, CACHE_END, CACHE_REGISTERS };
#define CACHE_EMPTY UINT32_MAX /* as the high word */

struct judge {
    enum judge_kind kind;
    const struct rewrite_request *request;
    uint32_t header, watch, map; /* offsets in bank 0 */
    unsigned cache; /* where it leaves the interval of an allowed thread; 0 for nowhere */
    int32_t lowest_first, highest_end; /* of the offsets that are taken from a cache's bounds */
};

void judge_emit(struct assembly *out, const struct judge *judge);

/* After this, every register has its value, and can be put aside. */
void emit_settling(struct assembly *out);

/* What a caller does, in this order. In between it may use the four registers as it likes. */
void emit_putting_aside(struct assembly *out);
void emit_judge_call(struct assembly *out, uint32_t judge);
void emit_taking_back(struct assembly *out);
