/* Has a load of unwritten shared memory reported only if it makes a difference. */
#pragma once

#include "checks/check.h"

/* The steps before and after a launch or a graph. */
void trials_open(struct work *work);
void trials_close(struct work *work);
