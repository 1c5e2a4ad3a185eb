/* Keeps `stalled` in the record's header up to date. Takes no lock.
 *
 * A fault that is no page fault leaves no sign until its core dump appears, which can take seconds.
 * Meanwhile the device stands still, and that is all there is to tell if the process is killed. */
#pragma once

/* For the watchdog alone. */
void stall_watch(void);

/* The program may have learnt that its launches are done, and may be killed at once. */
void stall_recheck(void);

/* Call it before an explanation, which can keep the thread that watches from its next look. */
void stall_forget(void);
