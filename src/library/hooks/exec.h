/* Carries gpuguard into the programs that this process starts. */
#pragma once

/* Looks up the C library's functions, which is not safe later, after fork or vfork. */
void exec_prepare(void);
