/* What gpuguard does when the program waits for the device, or has finished with it. Hold no lock.
 */
#pragma once

#include "heap/lane.h"

/* Before a wait for the lane: queues the checks that are due. Returns the fence that the wait will
 * pass, for settle_after_wait. */
struct fence settle_before_wait(struct lane *lane);

/* Takes the driver's answer to that wait and returns the program's. */
CUresult settle_after_wait(struct fence fence, CUresult result);

/* The same around a wait for a whole context, made by calling `wait(handle)`. */
CUresult settle_context(struct context *context, CUresult (*wait)(CUcontext handle));

/* cuCtxSynchronize for any context, to pass to settle_context. */
CUresult settle_synchronize(CUcontext handle);

/* Waits a limited time for the work that gpuguard has seen. Returns the context's error, if any. */
CUresult settle_briefly(struct context *context);

/* Checks the canaries of one buffer, or with NULL of all, in gpuguard's own stream. */
void settle_check(struct context *context, struct allocation *allocation);

/* The work that was just queued in the stream may wait for the host. */
void settle_add_hazard(CUstream stream, bool per_thread);
