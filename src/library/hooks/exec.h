/* Carries gpuguard into the programs that this process starts. */
#pragma once

/* Saves gpuguard's variables and looks up the C library's functions, once. Neither is safe later,
 * after fork or vfork. */
void exec_prepare(void);

/* If set, it is called before the process is replaced: perhaps after vfork, or in a signal handler.
 */
extern void (*exec_on_replace)(void);
