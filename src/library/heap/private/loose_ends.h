/* Red zones that are ours no longer, and whose checks are still queued. */
#pragma once

#include "heap/red_zone.h"

struct loose_end {
    uint64_t address;
    bool is_pooled;
    struct red_zone_users users;
    struct loose_end *prev, *next;
};

/* The buffer gives up its red zone. */
void loose_ends_add(const struct allocation *buffer);

/* The first of the list, which this clears of those whose checks have run. */
const struct loose_end *loose_ends_pending(void);

/* Even a void check reads, and at the program's own address, so that has to stay mapped. */
bool loose_ends_lie_in(uint64_t address, uint64_t size);
