/* Names the view that an access has left, and the tensor that it went into. */
#pragma once

#include "diagnose/diagnosis.h"

/* `known` has the program's tensors, and may be NULL. The incident has a view. */
json_t *view_explain(const struct diagnosis *diagnosis, const json_t *known);
