/* A thread that does one job for a caller that may be inside a signal handler.
 *
 * Such a caller can have interrupted code that holds a lock: gpuguard's, the driver's or malloc's.
 * If the job needs that lock, it is the deputy that hangs, and the caller gives up on it. */
#pragma once

void deputy_start(void (*job)(void));

/* Has the job done, once, and returns when it is done or stuck. Safe in a signal handler. */
void deputy_work(void);
