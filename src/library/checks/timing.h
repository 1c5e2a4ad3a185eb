/* Keeps checks and waits out of the spans that a program times with events.
 *
 * An autotuner queues event, kernel, event, many times over, and counts on staying ahead of the
 * GPU. Once a program has asked for a time, the first launches after a timing event are neither
 * waited for nor checked, unless they are new. Their check follows the event that ends the span. */
#pragma once

#include "model/stream.h"

/* These two take their own locks. */

/* The program has asked for the time between two events, so no span is open. */
void timing_was_read(void);

void timing_event_recorded(CUevent event, struct stream *stream);

/* Whether this launch is one of those. Needs the state lock. */
bool timing_spares_launch(struct stream *stream);
