/* Every lock in the library, and the order in which they are taken.
 *
 * A thread may wait for a lock only if it holds none from further down the list. Builds with
 * GPUGUARD_CHECK_LOCKS stop where that is broken. A forked child of a process that has started CUDA
 * takes no lock at all. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum lock_rank {
    LOCK_FOOTPRINTS,
    LOCK_WATCHER,
    LOCK_JANITOR,
    LOCK_WATCHDOG,
    LOCK_PATCHING,
    LOCK_IMPORTS,
    LOCK_CONTEXT_SETUP,
    LOCK_DEVICE_SETUP,
    LOCK_FAULT,
    LOCK_ACCESSES,
    LOCK_DAMAGE,
    LOCK_STREAM,
    LOCK_GRAPH_TURNS,
    LOCK_TABLE_PIN,
    LOCK_MAPPER,
    LOCK_PATCHED_MODULES,
    LOCK_STATE, /* every launch needs it, so the driver is never called under this or a later one */
    LOCK_SUSPECTS,
    LOCK_PUBLISH,
    LOCK_STACKS,
    LOCK_BOUNDS,
    LOCK_SLAB,
    LOCK_JOURNAL,
};

struct lock {
    pthread_mutex_t mutex;
    enum lock_rank rank;
};

/* Most are held for under a microsecond, so a waiter spins briefly before it sleeps. */
#define LOCK_INITIALIZER(rank)                                                                     \
    {                                                                                              \
        PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, rank                                                \
    }

void lock_take(struct lock *lock);
void lock_release(struct lock *lock);

/* These return whether they got the lock. Since they give up, they may be used in any order. */
bool lock_try(struct lock *lock);
bool lock_take_within(struct lock *lock, uint64_t nanoseconds);

#ifdef GPUGUARD_CHECK_LOCKS
/* Stops the process if this thread holds a lock of this rank or a later one. */
void lock_assert_none_from(enum lock_rank rank, const char *doing);

/* Stops it unless this thread holds one of this rank. */
void lock_assert_held(enum lock_rank rank, const char *doing);
#else
#define lock_assert_none_from(rank, doing) ((void)0)
#define lock_assert_held(rank, doing) ((void)0)
#endif
