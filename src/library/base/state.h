/* The lock over the library's bookkeeping, and the few values that every layer reads.
 *
 * Lock order: the fault lock, a stream's `order` lock, the state lock, then the locks inside
 * stacks/ and record/. The state lock is never held while waiting for the device or queueing work
 * on it. A forked child of a process that has started CUDA takes no lock at all. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct state {
    pthread_mutex_t lock;
    uint64_t clock;       /* launches so far; under the lock */
    _Atomic int captures; /* stream captures in progress */
    bool pools_split;     /* stream-ordered buffers stand in for those of a framework's own pool */
};
extern struct state state;

static inline void state_lock(void)
{
    pthread_mutex_lock(&state.lock);
}

static inline void state_unlock(void)
{
    pthread_mutex_unlock(&state.lock);
}
