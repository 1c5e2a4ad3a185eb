/* The comparisons that tell whether an address is plainly fine, and the bounds that they use: those
 * of a guessed pointer, which come with the launch, or else a cache in uniform registers. */
#pragma once

#include "rewrite/sites.h"
#include "rewrite/writer.h"

enum { NO_GUESS = -1 };

/* One comparison of a register with bounds, for the accesses that share it and their conditions. */
struct probe {
    unsigned base, condition, alignment;
    int32_t first, end;
    uint64_t origin;
    int guess;
    unsigned cache; /* a uniform register, or 0 */
};

/* For one access, and with no bounds yet. */
struct probe probe_of(const struct writer *writer, const struct site *site);

/* Gives it a guess, or a cache, or both. */
void find_bounds(struct writer *writer, struct probe *probe);

/* A cache for something other than an origin, or 0. Any number but 0 may name it. */
unsigned cache_for(struct writer *writer, uint32_t name);

unsigned caches_in_use(const struct writer *writer);
unsigned cache_of(const struct writer *writer, unsigned owner);

/* A word of the header's second half or of a guess's bounds, by its offset in bank 0. */
struct operand added_word(const struct writer *writer, uint32_t at);

/* Returns how many there are, and leaves in `of_site` the one that serves each site. */
unsigned gather_probes(struct writer *writer, const struct group *group,
                       struct probe probes[GROUP_LIMIT], uint8_t of_site[GROUP_LIMIT]);

/* Call it once every group's have been gathered. */
void size_parameter(struct writer *writer);

/* These add to the predicate, or if it `begins` set it to, whether the address is in doubt. */
void emit_probe(struct writer *writer, const struct probe *probe, unsigned predicate, bool begins,
                unsigned last_stall);
void emit_against_cache(struct writer *writer, const struct probe *probe, unsigned predicate,
                        bool begins, unsigned last_stall);

/* A probe takes no buffer to cross a multiple of 4 GiB. This does, and has two branches to aim. */
void emit_whole_comparison(struct writer *writer, const struct probe *probe, unsigned predicate,
                           uint32_t failures[2]);

/* Takes over what the judge has left for the probe's cache. */
void emit_caching(struct writer *writer, const struct probe *probe);
void emit_emptying(struct writer *writer);

/* These empty the caches as a warp starts, and fill them where it picks a pointer from an array.
 * The caller of the first leads back to the second instruction. */
void emit_prologue(struct writer *writer);
void add_priming(struct writer *writer);
