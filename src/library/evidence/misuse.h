/* Errors that the host can see by itself: bad copies, memsets and frees. */
#pragma once

#include "evidence/span.h"
#include "heap/heap.h"

/* The driver refused the call. Reports the span if the driver does not know its address. */
bool misuse_span_was_unknown(const char *api, struct span span);

/* Reports a free that is refused. `wrong_call` is for pinned memory given to a device free, or the
 * reverse. */
void misuse_report_free(const char *api, uint64_t address, bool wrong_call, uint32_t stack);

/* The buffer that the span has to stay within, or NULL. */
const struct allocation *misuse_bounds_of(struct span span);

/* The copy is refused. */
void misuse_report_span(const char *api, struct span span);

/* Reports the first part of the span that is marked as freed, if any is. The copy goes ahead. */
void misuse_check_marks(const char *api, struct span span);
