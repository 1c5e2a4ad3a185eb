// A signal ends the process while its thread holds malloc's lock, as after heap corruption.
// test_cli_faults.py runs the bugs: "crash" follows a fault, and "handler" calls _exit.
// expect: on=sim sanitizers=no
#include "kernels.h"

#include <atomic>
#include <signal.h>

static std::atomic<bool> locked;

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
static void wait_for_lock()
{
    while (locked)
        pause();
}

extern "C" void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
extern "C" void *__libc_realloc(void *, size_t);

#pragma GCC visibility push(default)
extern "C" void *malloc(size_t size) noexcept
{
    wait_for_lock();
    return __libc_malloc(size);
}

extern "C" void *calloc(size_t count, size_t size) noexcept
{
    wait_for_lock();
    return __libc_calloc(count, size);
}

extern "C" void *realloc(void *memory, size_t size) noexcept
{
    wait_for_lock();
    return __libc_realloc(memory, size);
}
#pragma GCC visibility pop
#endif

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, variant("crash") ? 1024 : 1000));
    START(poke, 1, 1, 0, values, !bug ? 249 : variant("crash") ? 256 : 250);
    cudaDeviceSynchronize();
    signal(SIGTERM, [](int) { _exit(0); });
    locked = variant("crash") || variant("handler");
    if (locked)
        raise(variant("crash") ? SIGSEGV : SIGTERM);
}
