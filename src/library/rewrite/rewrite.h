/* Makes the checked copy of a kernel: a cubin in which each access to global memory is checked
 * first. It calls no driver, keeps no state, and refuses what it does not understand. */
#pragma once

#include "rewrite/protocol.h"

#include <stdbool.h>
#include <stddef.h>

enum { REWRITE_POINTERS = 32, REWRITE_GUESSES = 96, REWRITE_USER_BANK = 3 };

/* Keeps of a module's cubin what one kernel needs. Returns a cubin to free, and its size in
 * `*size`; or NULL if the kernel is not there, or the cubin is damaged. */
void *rewrite_extract(const void *module, size_t *size, const char *kernel);

/* What a launch had in 8 bytes of its arguments. */
enum word_kind { WORD_OTHER, WORD_NULL, WORD_POINTER };

struct rewrite_request {
    const char *kernel;
    const uint8_t *words;
    size_t word_count;
    uint64_t scratch, mailbox; /* the device's addresses for those */
    uint32_t serial;           /* by which records name the copy */

    /* Gives the address of one of the original's variables, or 0. */
    uint64_t (*find_variable)(void *context, const char *name);
    void *context;

    bool checks_shared; /* memory too */
    bool checks_views;
    bool watches;      /* it can look for unwritten words, and leave footprints */
    bool fills_shared; /* and the first in shared memory, if it checks that */
};

/* A variable's address, or else the place of a word among the arguments. */
struct rewrite_pointer {
    uint64_t variable;
    uint32_t offset;
};

/* Some accesses lie from `first` up to `end` bytes beyond a register, and probably in the buffer of
 * one of these pointers. */
struct rewrite_guess {
    uint64_t pointers;
    int32_t first, end;
};

struct rewritten {
    void *cubin; /* to free */
    size_t size;
    uint32_t registers; /* of the original */

    uint32_t parameter_offset, parameter_bytes; /* of the added one */
    uint32_t zone_limit;                        /* of its map */
    bool has_ends;                              /* of the arguments' buffers, after that */
    struct rewrite_pointer pointers[REWRITE_POINTERS];
    uint8_t pointees[REWRITE_POINTERS]; /* the scan_type of what is stored through each */
    struct rewrite_guess guesses[REWRITE_GUESSES];
    uint32_t pointer_count, guess_count;
    uint32_t watch_limit; /* the buffers that its copy_watch has room for */
    uint32_t watch_map;   /* where that map lies in bank 0 */
    bool fills_shared;
    uint32_t view_count;               /* as many as the pointers, or none */
    uint64_t pointers_used;            /* those that some address comes from */
    uint64_t pointers_written;         /* those that a store's or an atomic's may */
    uint64_t pointers_updated;         /* those that an atomic's may */
    int32_t lowest_first, highest_end; /* of the offsets from any register */

    uint32_t accesses;
    const char *gap;         /* why some of them are not checked, or NULL */
    bool uses_only_pointers; /* every address comes from one of those above */
    bool follows_memory;     /* it has pointers that are not among its arguments */
    bool has_descriptors;    /* it copies through tensor descriptors among its arguments */
    bool reads_constants;    /* of __constant__ variables, of which it has its own */
};

/* Where each part begins in the added parameter; see protocol.h. */
struct added_layout {
    uint32_t views, watch, map, ends;
};

static inline struct added_layout added_layout_of(const struct rewritten *copy)
{
    struct added_layout at;
    at.views = sizeof(struct copy_header) + copy->guess_count * sizeof(struct copy_bounds);
    at.watch = at.views + copy->view_count * sizeof(struct view_bounds);
    at.map = at.watch + copy_watch_bytes(copy->watch_limit);
    at.ends = at.map + copy_map_bytes(copy->zone_limit);
    return at;
}

/* `kernel` is what rewrite_extract gave. Returns why there is no copy, or NULL. */
const char *rewrite(const void *kernel, size_t size, const struct rewrite_request *request,
                    struct rewritten *copy);
