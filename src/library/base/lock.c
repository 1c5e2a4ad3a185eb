/* Locks that are taken in a fixed order. */
#include "base/lock.h"

#include "base/fatal.h"
#include "base/platform.h"

#ifdef GPUGUARD_CHECK_LOCKS
static THREAD_LOCAL uint8_t held[LOCK_JOURNAL + 1];

static void count(const struct lock *lock, int change)
{
    held[lock->rank] += change;
}

void lock_assert_none_from(enum lock_rank rank, const char *doing)
{
    for (int later = rank; later <= LOCK_JOURNAL; later++) {
        if (held[later])
            fatal("internal error: %s (rank %d) under the lock of rank %d", doing, rank, later);
    }
}

void lock_assert_held(enum lock_rank rank, const char *doing)
{
    if (!held[rank])
        fatal("internal error: %s without the lock of rank %d", doing, rank);
}
#else
#define count(lock, change) ((void)0)
#endif

void lock_take(struct lock *lock)
{
    lock_assert_none_from(lock->rank, "waiting for a lock");
    pthread_mutex_lock(&lock->mutex);
    count(lock, 1);
}

void lock_release(struct lock *lock)
{
    lock_assert_held(lock->rank, "releasing a lock");
    count(lock, -1);
    pthread_mutex_unlock(&lock->mutex);
}

bool lock_try(struct lock *lock)
{
    bool taken = pthread_mutex_trylock(&lock->mutex) == 0;
    count(lock, taken);
    return taken;
}

bool lock_take_within(struct lock *lock, uint64_t nanoseconds)
{
    uint64_t end = clock_read(CLOCK_REALTIME) + nanoseconds;
    struct timespec deadline = {(time_t)(end / SECONDS), (long)(end % SECONDS)};
    bool taken = pthread_mutex_timedlock(&lock->mutex, &deadline) == 0;
    count(lock, taken);
    return taken;
}
