/* The CUDA program that `doctor` runs in a child process. */
#pragma once

#define SELFTEST_KERNEL "gpuguard_self_test"
/* The bad write is not at the start of a page, so that only decoding can give its address. */
enum {
    SELFTEST_BUFFER_SIZE = 1 << 20,
    SELFTEST_BAD_OFFSET = SELFTEST_BUFFER_SIZE + 260,
    SELFTEST_BAD_SIZE = 4
};

/* `part` is one of
 *     probe     prints what the driver says about this machine, as JSON
 *     bug       writes after a buffer, on the guard page
 *     twin      writes the buffer's last element
 *     slack     writes directly after a buffer that ends short of the guard page
 *     copies:N  tries checked copies on device N
 * Returns the exit status. */
int selftest_main(const char *part);
