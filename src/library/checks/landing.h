/* Waits for the blocking copies and memsets that the driver lets return before their data is in
 * place, where the program counts on it. Hold no lock. */
#pragma once

#include "checks/peers.h"
#include "evidence/misuse.h"

/* The driver has just taken the transfer. */
void landing_await(struct span source, struct span target, struct queueing how);
