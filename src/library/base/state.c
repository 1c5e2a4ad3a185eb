/* The lock over the library's bookkeeping, and the few values that every layer reads. */
#include "base/state.h"

#include "base/platform.h"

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

static _Atomic unsigned context_waits;

bool state_hold_off_captures(void)
{
    context_waits++;
    if (!state.captures)
        return true;
    state_allow_captures();
    return false;
}

void state_allow_captures(void)
{
    context_waits--;
}

/* A wait that takes longer is inside the driver by then, and may need this thread to go on. */
void state_await_capture_turn(void)
{
    for (uint64_t end = clock_now() + SECONDS; context_waits && clock_now() < end;)
        clock_sleep(20 * MICROSECONDS);
}
