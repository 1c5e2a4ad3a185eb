/* The kernel driver's queue of fatal page faults: the only source of a faulting address. */
#pragma once

#include "common/record.h"

#include <stdbool.h>

/* Call it once a context exists. False if the queue is not to be had. */
bool queue_open(int driver_version);
bool queue_is_open(void);

/* One read of memory. */
bool queue_has_fault(void);

/* Gives the first unread fault, if it can. Callers of these two take turns. */
bool queue_peek(uint64_t *page, enum incident_access *access);

/* Marks every fault so far as read. */
void queue_clear(void);
