/* Takes a declared buffer's red zone away from the canary launches that are still queued. */
#pragma once

#include "heap/allocation.h"

/* The canary launches that use a declared buffer's red zone. */
struct red_zone_users {
    uint32_t pattern;
    struct fence_set launches;
    uint64_t after[FENCE_SET_SIZE];
    struct fence arming;
    uint64_t armed_after;
};

struct red_zone_users red_zone_users(const struct allocation *allocation);

/* The buffer is about to be released in `stream`. If that voids a check, another has to be made. */
void red_zone_doubt(struct allocation *allocation, const struct stream *stream);

/* Their memory goes to other uses, at this point of `stream` (NULL: at once). Voids those that
 * could run later, and would write over its data. */
void red_zone_revoke(const struct red_zone_users *users, const struct stream *stream);

/* Undoes that, since patterns come round again. */
void red_zone_reinstate(uint32_t pattern, const struct context *context);
