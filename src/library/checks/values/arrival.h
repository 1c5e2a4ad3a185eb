/* Reports a NaN or an unwritten value that has reached the host. */
#pragma once

#include "checks/values/trail.h"

/* The call took it from the buffer. It is a finding only under the check that it belongs to. */
void arrival_report(const struct trail *trail, struct trail_step call,
                    const struct allocation *buffer);
