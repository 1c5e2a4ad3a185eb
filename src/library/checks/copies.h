/* Puts the program's copies and memsets in the log. Hold no lock. */
#pragma once

#include "checks/peers.h"
#include "evidence/misuse.h"

/* The driver has taken it. A memset has an empty `source`. */
void copies_note(const char *api, struct span source, struct span target, struct queueing how);
