/* Carries gpuguard into the programs that this process starts. */
#pragma once

/* Saves gpuguard's variables and looks up the C library's functions, once. Neither is safe later,
 * after fork or vfork. */
void exec_prepare(void);
