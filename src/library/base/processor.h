/* What differs between x86-64 and aarch64, and between their kernels. The assembly is in
 * processor.inc. */
#pragma once

#include <stdint.h>
#include <sys/auxv.h>
#include <unistd.h>

/* PROCESSOR_OLDEST_GLIBC is the symbol version of the functions that glibc has always had.
 *
 * PROCESSOR_UNWINDER is the library, and PROCESSOR_BACKTRACE its function, that lists return
 * addresses. libunwind is the faster, but version 1.6 cannot get past a signed return address. */
#if defined(__x86_64__)

#define PROCESSOR_OLDEST_GLIBC "GLIBC_2.2.5"
#define PROCESSOR_UNWINDER "libunwind.so.8"
#define PROCESSOR_BACKTRACE "unw_backtrace"
#define PROCESSOR_UNWINDER_NEEDS PROCESSOR_UNWINDER

/* For each turn of a loop that spins. */
static inline void processor_pause(void)
{
    __builtin_ia32_pause();
}

/* The address in a word of the stack, if that word is a saved return address. */
static inline void *processor_return_address(void *saved)
{
    return saved;
}

#elif defined(__aarch64__)

#define PROCESSOR_OLDEST_GLIBC "GLIBC_2.17"
#define PROCESSOR_UNWINDER "libc.so.6"
#define PROCESSOR_BACKTRACE "backtrace"
#define PROCESSOR_UNWINDER_NEEDS "libgcc_s.so.1"

/* `yield` takes no time on a core that runs one thread. */
static inline void processor_pause(void)
{
    __asm__ volatile("isb");
}

/* Pointer authentication keeps a signature in the upper bits. This is `xpaclri`, which removes it,
 * and does nothing on a processor that has no such feature. */
static inline void *processor_return_address(void *saved)
{
    register void *link __asm__("x30") = saved;
    __asm__("hint #7" : "+r"(link));
    return link;
}

#else
#error "gpuguard supports only x86-64 and aarch64"
#endif

/* Of the host: 4 KiB on x86-64, and up to 64 KiB on aarch64. The driver's fault queue rounds
 * addresses down to this too, although the GPU reports them to 4 KiB. */
static inline uint64_t processor_page_size(void)
{
    return (uint64_t)getpagesize();
}

/* No pointer is wider: 47 bits on x86-64, and usually 48 on aarch64. Linux puts the first stack,
 * which holds the AT_RANDOM bytes, at the top of the addresses that it hands out. An emulator may
 * put it anywhere, hence the lower bound. */
static inline unsigned processor_address_bits(void)
{
    return 64 - (unsigned)__builtin_clzl(getauxval(AT_RANDOM) | UINT64_C(1) << 46);
}
