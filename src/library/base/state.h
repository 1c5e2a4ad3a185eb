/* The lock over the library's bookkeeping, and the few values that every layer reads. */
#pragma once

#include "base/lock.h"

#include <stdatomic.h>

struct state {
    uint64_t clock;                /* launches so far; under the state lock */
    _Atomic int captures;          /* stream captures in progress */
    _Atomic int host_waits_coming; /* calls that are queueing work which may wait for the host */
    bool pools_split; /* stream-ordered buffers stand in for those of a framework's own pool */
    /* Any work may have the patches of --thorough, and not just launches that a budget chose. */
    _Atomic bool patches_anywhere;
};
extern struct state state;

/* Never held while calling the driver or waiting for the device. */
void state_lock(void);
void state_unlock(void);

/* Returns whether it got the lock. */
bool state_lock_within(uint64_t nanoseconds);

#define state_assert_locked() lock_assert_held(LOCK_STATE, __func__)

/* A wait of ours for a whole context would invalidate any thread's capture. This returns false if
 * one is under way. Otherwise none begins until state_allow_captures. */
bool state_hold_off_captures(void);
void state_allow_captures(void);

/* Call it after raising `captures`, and before the driver begins that capture. */
void state_await_capture_turn(void);
