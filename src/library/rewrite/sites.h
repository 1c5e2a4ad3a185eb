/* The accesses of a kernel, in groups that can be checked together. */
#pragma once

#include "rewrite/listing.h"

enum { GROUP_LIMIT = 32 };

struct site {
    uint32_t index; /* of its step */
    unsigned base;  /* a pair of registers */
    int32_t offset;
    unsigned bytes;     /* that it is sure to use */
    unsigned alignment; /* as a mask */
    bool fills;         /* a copy whose address says how much of it is zeros */
    bool is_copy;
    uint32_t deeds;         /* COPY_SITE_READS and COPY_SITE_WRITES */
    unsigned guard, source; /* it touches memory only under both predicates */
    unsigned conditions; /* the predicates that it reads; for the first of a group, all of them */
    unsigned waits;      /* the scoreboards behind which its address and those may be */
};

/* Accesses in a straight line, whose addresses and predicates are all final at the first. */
struct group {
    struct site sites[GROUP_LIMIT];
    unsigned count;
};

struct site_finder {
    const struct listing *listing;
    uint32_t next;
    bool has_spare_register;
    uint8_t scoreboards[RZ + 1]; /* behind which each register is ever written */
    const char *gap;             /* why an access was left out */
};

uint32_t sites_deeds(const struct memory_form *form);

void sites_begin(struct site_finder *finder, const struct listing *listing,
                 bool has_spare_register);

/* False after the last. */
bool sites_next_group(struct site_finder *finder, struct group *group);
