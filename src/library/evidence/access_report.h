/* Writes the incident for one site that the patches of --thorough have filled in. */
#pragma once

#include "access.h"
#include "evidence/accesses.h"
#include "evidence/replay.h"

/* What a checked copy knows beyond a site. */
struct access_origin {
    uint64_t launch; /* an id; 0 if it has left the log */
    uint32_t node;   /* an index, if that launched a graph */
    uint64_t span_start, span_end;
    uint32_t descriptor_stack;
    uint8_t view;      /* the number of the one that it left, for ACCESS_OUTSIDE_VIEW */
    bool is_explained; /* by an earlier incident */
};

/* The patches' sites are about to be read. */
void access_note_reading(void);

/* `fault` is the one that the access caused. It and `origin` may be NULL. */
void access_report(const struct access_site *site, const struct patched_function *function,
                   const struct record_incident *fault, const struct access_origin *origin);

/* The site's launch or node, or NULL. An origin with no launch is filled in by a guess. */
const struct operation *access_work(const struct access_site *site,
                                    const struct patched_function *function,
                                    struct access_origin *origin);

/* The buffer that the address was in or beside when the launch was made. */
struct allocation *access_owner(const struct access_origin *origin, uint64_t address);

bool access_is_to_host_memory(const struct access_site *site);

static inline bool access_is_unordered(const struct access_site *site)
{
    return site->reason == ACCESS_UNORDERED || site->reason == ACCESS_UNORDERED_LANES;
}

/* Of the instruction that the site's trail names. */
uint64_t access_other_offset(const struct access_site *site);
