/* The code that decides about an access which is not plainly fine, and records a bad one. */
#pragma once

#include "rewrite/assembler.h"
#include "rewrite/rewrite.h"

/* A caller has waited for every scoreboard, and has put these four registers aside. It gets back in
 * JUDGE_VERDICT whether the access is to go ahead. Whole warps call and return together. */
enum {
    JUDGE_ADDRESS = 4, /* and the next */
    JUDGE_RETURN = 6,  /* an offset in the kernel */
    JUDGE_SITE = 7,    /* as in a record, with more below the index; 0 for a thread that sits out */
    JUDGE_VERDICT = JUDGE_ADDRESS,
    JUDGE_REGISTERS = 22, /* the count that a kernel needs for it */
};

/* Below the stack pointer, the first bytes are the caller's and the rest the judge's. */
enum { CALLER_STACK_BYTES = 24, JUDGE_STACK_BYTES = 80 };

/* Three uniform registers remember an allowed interval, as far as it shares one high word. */
enum { CACHE_HIGH, CACHE_BEGIN, CACHE_END, CACHE_REGISTERS };
#define CACHE_EMPTY UINT32_MAX /* as the high word */

struct judge {
    const struct rewrite_request *request;
    uint32_t header, map; /* offsets in bank 0 */
    unsigned cache;       /* where it leaves the interval of an allowed thread; 0 for nowhere */
    int32_t lowest_first, highest_end; /* of the offsets that are taken from a cache's bounds */
};

void judge_emit(struct assembly *out, const struct judge *judge);
