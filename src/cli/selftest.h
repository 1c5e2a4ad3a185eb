/* The CUDA program that `doctor` runs in a child process. */
#pragma once

#define SELFTEST_KERNEL "gpuguard_self_test"
enum { SELFTEST_BUFFER_SIZE = 1 << 20 };

/* `part` is one of
 *     probe   prints what the driver says about this machine, as JSON
 *     bug     writes directly after a buffer, on the guard page
 *     twin    writes the buffer's last element
 *     slack   writes directly after a buffer that ends short of the guard page
 * Returns the exit status. */
int selftest_main(const char *part);
