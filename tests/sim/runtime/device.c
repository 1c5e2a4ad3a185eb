/* Linked into each simulated program: tells a kernel where it is, and shows the driver its
 * accesses.
 *
 * The programs are compiled with the kernel flavour of AddressSanitizer only for the call that it
 * puts before every load and store. These definitions are hidden, so a real AddressSanitizer in the
 * same process is not disturbed. */
#include "../kernel.h"

#include <stdio.h>

enum { ERROR_ASSERT = 710 };

static _Thread_local const struct sim_thread *current;

void sim_set_thread(const struct sim_thread *thread)
{
    current = thread;
}

const struct sim_thread *sim_get_thread(void)
{
    return current;
}

static void check(uintptr_t address, size_t size, bool write, void *pc)
{
    if (current)
        current->access(current, &(struct sim_access){address, size, write, (uintptr_t)pc});
}

void sim_trap(int error)
{
    current->trap(error);
}

void sim_fail_assertion(const char *condition, const char *file, int line, const char *function)
{
    const unsigned *block = current->block, *index = current->index;
    fprintf(stderr, "%s:%d: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n",
            file, line, function, block[0], block[1], block[2], index[0], index[1], index[2],
            condition);
    sim_trap(ERROR_ASSERT);
}

#define HOOKS(name, size, ...)                                                                     \
    void __asan_load##name##_noabort(__VA_ARGS__)                                                  \
    {                                                                                              \
        check(address, size, false, __builtin_return_address(0));                                  \
    }                                                                                              \
    void __asan_store##name##_noabort(__VA_ARGS__)                                                 \
    {                                                                                              \
        check(address, size, true, __builtin_return_address(0));                                   \
    }

HOOKS(1, 1, uintptr_t address)
HOOKS(2, 2, uintptr_t address)
HOOKS(4, 4, uintptr_t address)
HOOKS(8, 8, uintptr_t address)
HOOKS(16, 16, uintptr_t address)
HOOKS(N, size, uintptr_t address, size_t size)

void __asan_handle_no_return(void) {}
