/* Memory that the host or another process can poll, and so learn how far a stream has come. */
#pragma once

#include "evidence/span.h"
#include "model/log.h"

bool visible_buffer(const struct allocation *buffer);

/* Whether a copy or a memset writes such memory. */
bool visible_target(struct span target);

/* Whether the launch is given any. */
bool visible_arguments(const struct operation *launch);
