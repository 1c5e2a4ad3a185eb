/* Decides which canaries the device writes and checks, and when. */
#pragma once

#include "heap/block.h"

/* What a flush leaves in its damage reports. The top bit stays clear. */
union canaries_tag {
    uint64_t bits;
    struct {
        uint64_t clock : 40;
        uint64_t reach : 11; /* how far before `clock` the stream's previous check was */
        uint64_t stream : 12;
    };
};

/* These need the state lock. */

/* Puts the buffer in the stream's window, to be checked by the next flush. */
void canaries_request(struct stream *stream, struct allocation *allocation);

/* The buffer is being freed in `stream`, or with NULL in no stream. If its canaries can have
 * changed, its block owes a check from now on. */
void canaries_request_last(struct stream *stream, struct allocation *allocation);

/* Whether the context could check an overdue block now. Lets off those that none ever can. */
bool canaries_overdue(const struct context *context);

/* Puts as many of them as fit in the window of gpuguard's own stream. */
void canaries_request_overdue(struct stream *stream);

/* Like canaries_request, for an argument of the launch that is about to be queued. */
void canaries_request_argument(struct stream *stream, struct allocation *allocation);

/* Whether the buffer has canaries that are in place for work queued on the stream now. */
bool canaries_ready(const struct stream *stream, const struct allocation *allocation);
struct canary_task canaries_task(const struct allocation *allocation, uint64_t since);

/* These need the stream's lock and not the state lock. */

/* Writes the canaries of new buffers. Call it before a launch, if the device has `unarmed` ones. */
void canaries_arm(struct stream *stream);

/* Checks the window, and `others` more buffers in rotation, then writes a marker. Returns the fence
 * after it all, or a zeroed one if the stream cannot be used now. */
struct fence canaries_flush(struct stream *stream, uint64_t others);
