/* The lock over the library's bookkeeping, and the few values that every layer reads. */
#include "base/state.h"

/* Each has a cache line, so that threads which take the lock do not slow those which only read. */
_Alignas(64) struct state state;
static _Alignas(64) struct lock lock = LOCK_INITIALIZER(LOCK_STATE);

void state_lock(void)
{
    lock_take(&lock);
}

void state_unlock(void)
{
    lock_release(&lock);
}

bool state_lock_within(uint64_t nanoseconds)
{
    return lock_take_within(&lock, nanoseconds);
}
