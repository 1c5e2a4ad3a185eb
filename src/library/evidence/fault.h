/* Notices that a context has died, and reports it once. */
#pragma once

#include "model/stream.h"

/* Takes what the driver answered to a call and returns what the program should get: the fault's own
 * error, even while a core dump makes the driver claim success. It takes the state lock only if it
 * finds one. */
CUresult fault_filter(CUresult result);

/* The same after a wait for `fence`, if there is one. It is confirmed if nothing went wrong. */
CUresult fault_filter_wait(CUresult result, struct fence fence);

/* Whether there are signs of one that has not been dealt with. Needs no lock. */
bool fault_is_suspected(void);

/* The process is about to abort, perhaps on an error that came through a call that we do not see.
 * Gives another thread some seconds to report the fault. Needs no lock. */
void fault_await_report(void);

/* Whether the current context's fault has been reported. */
bool fault_has_struck(void);

/* The program is asking for more work in the context, which may be NULL. If a fault has ended that,
 * the summary says that what fails now is not to blame. */
void fault_note_later_use(const struct context *context);

/* Confirms every stream's progress, and looks for a fault that the program has not met yet. */
void fault_patrol(void);

/* The driver has stopped for good without a word. Reports that, and ends the process. */
_Noreturn void fault_report_hang(void);

/* Remembers the context's stack size, which cannot be asked once it has died. */
void fault_remember_limits(void);
