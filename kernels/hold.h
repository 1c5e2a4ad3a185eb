/* The kernel that stands in for the one ahead of a kernel that may start early. */
#pragma once

#include "access.h"

/* Its one parameter. It runs as one thread. */
struct hold_launch {
    struct access_early *early;
    const uint32_t *released; /* the ticket of the latest launch that is queued behind its hold */
    uint32_t ticket;          /* 0 in a graph */
};
