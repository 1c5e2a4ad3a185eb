/* What gpuguard does when the program waits for the device, or has finished with it. Hold no lock.
 */
#pragma once

#include "model/stream.h"

/* Before a wait for the stream: queues the checks that are due. Returns the fence that the wait
 * will pass, for sync_after_wait. */
struct fence sync_before_wait(struct stream *stream);

/* Takes the driver's answer to that wait and returns the program's. */
CUresult sync_after_wait(struct fence fence, CUresult result);

/* The same around a wait for a whole context, made by calling `wait(handle)`. */
CUresult sync_context(struct context *context, CUresult (*wait)(CUcontext handle));

/* cuCtxSynchronize for any context, to pass to sync_context. */
CUresult sync_call_driver(CUcontext handle);

/* Waits a limited time for the work that gpuguard has seen. Returns the context's error, if any. */
CUresult sync_briefly(struct context *context);

/* The same, for a caller who can do without. Returns whether all of that work has finished. */
bool sync_drain(struct context *context);

/* Checks the canaries of one buffer, or with NULL of all, in gpuguard's own stream. */
void sync_check(struct context *context, struct allocation *allocation);

/* The same for the freed blocks that still owe a check and that the device has finished with. */
void sync_check_freed(struct context *context);

/* Queues the checks of some overdue blocks there. Returns the fence after them, if there are any.
 */
struct fence sync_queue_overdue(struct context *context);

/* The last work in a stream has no marker after it. Asks the driver about those that frees wait
 * for. */
void sync_idle_streams(struct context *context);

/* The work that was just queued in the stream may wait for the host. */
void sync_add_host_wait(CUstream cu_stream, bool per_thread);
