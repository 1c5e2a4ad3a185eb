/* Has checked copies leave footprints, and fetches those that are wanted. Results are to free. */
#pragma once

#include "checks/check.h"
#include "checks/streams/history.h"

/* The stream uses the buffer. Returns whether two have used one that was made at the same place. */
bool recording_meet(struct allocation *buffer, const struct stream *stream);

/* For one more launch. recording_take makes it. */
bool recording_has_room(const struct context *context);

/* The steps before and after a launch, with its stream held. */
void recording_begin(struct work *work);
void recording_end(struct work *work);

/* Waits for the launch or the graph, and returns its footprints; or NULL if it goes on too long. */
struct turn_results *recording_fetch(struct work *work);

/* Leaves the launch's footprints on the device. */
void recording_put_off(struct work *work);

/* Takes the oldest of those that has the buffer, or with NULL the oldest of all, and waits for it.
 * False if there is none. `*results` is NULL if it goes on too long, or can race with nothing. */
bool recording_take(const struct context *context, const struct allocation *buffer,
                    struct past_operation *operation, struct turn_results **results);
