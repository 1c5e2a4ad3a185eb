/* A kernel's machine code, with where each instruction can lead and which predicates it uses. */
#pragma once

#include "common/cubin.h"
#include "rewrite/assembler.h"

enum { ALL_PREDICATES = 0x7f, SCOREBOARDS = 6 };

struct step {
    bits bits;
    uint16_t operation;
    struct result_form result;
    uint8_t first_result; /* a register */
    uint8_t used_bytes;   /* of a load that the compiler has widened; otherwise 0 */
    bool movable;         /* it does the same anywhere, and nothing names it by its offset */
    bool is_pinned;       /* an attribute or a relocation does */
    bool lingers;         /* a matrix product, whose result takes long and has no scoreboard */
    bool is_target;       /* it can be reached other than from the one before */
    uint32_t first_edge;

    /* Sets of predicates. `reads` and `writes` err towards too many, and `kills` too few. */
    uint8_t reads, writes, kills;
    uint8_t live;                   /* before it */
    uint8_t in_flight[SCOREBOARDS]; /* before its waits: still to be written */
};

struct edge {
    uint32_t to;
    enum { EDGE_PLAIN, EDGE_CALL, EDGE_OVER_CALL, EDGE_RETURN } kind;
};

struct listing {
    const struct family *family;
    struct step *steps; /* and one more, for the end of the last one's edges */
    struct edge *edges;
    uint32_t count, edge_count;
};

#define FOR_EACH_EDGE(each, listing, step)                                                         \
    for (const struct edge *each = (listing)->edges + (step)->first_edge;                          \
         each < (listing)->edges + (step)[1].first_edge; each++)

/* Returns why the code cannot be followed, or NULL. Release the listing either way. */
const char *listing_read(struct listing *listing, const struct cubin *cubin, unsigned code,
                         unsigned attributes);
void listing_release(struct listing *listing);

struct instruction listing_instruction(const struct listing *listing, const struct step *step);

/* NULL unless the step is a load, store or atomic that may reach global memory. */
static inline const struct memory_form *listing_global_form(const struct listing *listing,
                                                            const struct step *step)
{
    const struct memory_form *form = family_memory_form(listing->family, step->operation);
    return form && may_be_global(form->space) ? form : NULL;
}

/* The register that gets a word of the step's result. There are `listing_result_count` of them. */
static inline unsigned listing_result_count(const struct step *step)
{
    return step->result.registers << (step->operation == CODE_LOAD_WIDEST);
}

static inline unsigned listing_result(const struct step *step, unsigned word)
{
    unsigned second = word - step->result.registers;
    return word < step->result.registers ? step->first_result + word
                                         : field(step->bits, THIRD_AT, 8) + second;
}

/* As a set. PT is the empty one. */
static inline uint8_t predicate_at(bits instruction, unsigned first)
{
    return 1 << field(instruction, first, 3) & ALL_PREDICATES;
}
