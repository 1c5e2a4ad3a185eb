/* What the parts that write a copy's checks share. */
#pragma once

#include "rewrite/judge.h"
#include "rewrite/listing.h"
#include "rewrite/rewrite.h"

enum { OWNER_LIMIT = 64, SCRATCH_UNIFORMS = 4 };

struct writer {
    struct assembly *out;
    const struct listing *listing;
    const uint64_t *origins;
    const uint64_t *strict_origins; /* only with views */
    const struct rewrite_request *request;
    struct rewritten *copy;
    uint32_t header, views, watch, map; /* offsets in bank 0 */
    uint32_t judges[JUDGE_KINDS];       /* indices; 0 until one is needed */
    unsigned spare; /* a register that the kernel lacks and can be given; or 0 */
    bool took_spare;
    unsigned scratch, cache_count; /* the caches follow the scratch uniform registers */
    unsigned loaded, load_limit; /* on Blackwell, the fours of uniform registers that hold the added
                                    parameter: the first, and how many can */
    uint64_t owners[OWNER_LIMIT]; /* the origin that each cache is for; guesses share the first */
    unsigned owner_count;
    bool has_other_origins;
};

bits without_reuse(bits instruction);

/* Puts a branch to what is emitted next in the place of an original instruction. */
void divert(struct assembly *out, uint32_t index, unsigned schedule);

/* Emits what stands for the original instruction at `index`. */
void emit_original(struct writer *writer, uint32_t index, bits instruction);
void emit_jump(struct assembly *out, uint32_t to);

/* Emits the judge, unless it is there. No thread may be able to run into it. */
void need_judge(struct writer *writer, enum judge_kind kind);
