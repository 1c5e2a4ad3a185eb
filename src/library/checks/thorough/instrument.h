/* Loads the patches of --thorough into a context, and puts them into a module. Callers take turns,
 * with the context current. */
#pragma once

#include "checks/thorough/sanitizer.h"
#include "model/context.h"

/* Call it before the first instrument_module in the context; calling it again costs nothing. */
void instrument_context(struct context *context);

void instrument_module(struct module *module, struct context *context);
