/* The kernel driver's queue of fatal page faults: the only source of a faulting address. */
#pragma once

#include "common/record.h"

#include <stdbool.h>

/* Call it once a context exists. False if the queue is not to be had. */
bool queue_open(int driver_version);
bool queue_is_open(void);

/* One read of memory. */
bool queue_has_fault(void);

/* Gives the first unread fault, if it can, and skips the rest. Callers take turns. */
bool queue_take(uint64_t *page, enum incident_access *access);
