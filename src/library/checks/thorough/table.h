/* Makes the access table usable by a context's kernels. */
#pragma once

#include "model/context.h"

/* Sets context->table. Call it once, with the context current. */
void table_attach(struct context *context);
