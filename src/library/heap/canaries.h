/* Decides which canaries the device writes and checks, and when.
 *
 * To arm a buffer is to write its canaries. A stream's window lists the buffers whose canaries are
 * due, and a flush is the launch that checks them.
 *
 * A launch is *covered* if its checked copy stands in for canaries. Any other may reach any buffer,
 * through a pointer in memory, so all are armed before it. A buffer that lives only among covered
 * launches is never armed or checked. */
#pragma once

#include "heap/allocation.h"

/* What a flush leaves in its damage reports. The top bit stays clear. */
union canaries_tag {
    uint64_t bits;
    struct {
        uint64_t clock : 40;
        uint64_t reach : 11; /* how far before `clock` the stream's previous check was */
        uint64_t stream : 12;
    };
};

/* How many buffers are in the stream's window, and how many launches that were not covered came
 * since its last check. */
static inline uint32_t canaries_due(const struct stream *stream)
{
    return stream->window.size;
}

static inline uint32_t canaries_unchecked(const struct stream *stream)
{
    return stream->window.unchecked;
}

/* The launch that was last put in the log is being queued in the stream. */
void canaries_count_launch(struct stream *stream, bool covered);

/* Puts the buffer in the stream's window, to be checked by the next flush. */
void canaries_request(struct stream *stream, struct allocation *allocation);

/* The buffer is being freed in `stream`, or with NULL in no stream. If its canaries can have
 * changed, its block owes a check from now on. */
void canaries_request_last(struct stream *stream, struct allocation *allocation);

/* Makes every freed block that still owes a check overdue, for gpuguard's own stream to check.
 * Returns how many the device has. */
uint64_t canaries_take_over_freed(const struct device *device);

/* Whether the context could check an overdue block now. Lets off those that none ever can. */
bool canaries_overdue(const struct context *context);

/* Puts as many of them as fit in the window of gpuguard's own stream. */
void canaries_request_overdue(struct stream *stream);

/* Like canaries_request, for an argument of the launch that is about to be queued. */
void canaries_request_argument(struct stream *stream, struct allocation *allocation);

/* The same for an argument that points to a freed buffer, which the kernel may or may not use. */
void canaries_note_freed_argument(const struct allocation *allocation);

/* Whether the buffer has canaries that are in place for work queued on the stream now. */
bool canaries_ready(const struct stream *stream, const struct allocation *allocation);
struct canary_task canaries_task(const struct allocation *allocation, uint64_t since);

/* The same for a check that the caller queues itself. If they are in place, they are kept until the
 * fence. */
bool canaries_claim(struct allocation *allocation, struct fence fence);

/* Whether anything can have changed the buffer's canaries since they were last checked. */
bool canaries_may_be_damaged(const struct allocation *allocation);

/* Whether a covered launch may leave new buffers without canaries. */
bool canaries_can_wait(const struct stream *stream);

/* A write beside the buffer has been caught as it was made. The second says whether that accounts
 * for damage that a check has found. */
void canaries_note_overrun(struct allocation *allocation);
bool canaries_damage_was_seen(const struct allocation *allocation, uint32_t since);

/* Whether some of the device's buffers are waiting for their canaries. */
bool canaries_need_arming(const struct device *device);

/* What keeps this stream from writing the canaries of a live buffer: the end of the work on its
 * memory's previous tenant, in another stream. Zeroed if nothing does. */
struct fence canaries_held_up_by(const struct allocation *allocation, const struct stream *stream);

/* These queue work, or wait for another thread that does. */

/* Writes the canaries of new buffers. Call it before a launch. */
void canaries_arm(struct stream *stream);

/* Checks the window, and `others` more buffers in rotation, then writes a marker. Returns the fence
 * after it all, or a zeroed one if the stream cannot be used now. */
struct fence canaries_flush(struct stream *stream, uint64_t others);

/* Returns once the checks that another thread has chosen for the stream are queued. A copy into a
 * new buffer takes no lock, and must not get ahead of its previous tenant's last check. */
void canaries_await_queueing(struct stream *stream);
