/* The checks of the lock order, which this test turns on whatever the build. */
#include "heap_testing.h"

#include "base/state.h"
#include "common/options.h"
#include "driver/driver.h"

#include <sys/wait.h>
#include <unistd.h>

static struct lock earlier = LOCK_INITIALIZER(LOCK_STREAM), peer = LOCK_INITIALIZER(LOCK_STREAM);

static int status_of(void (*body)(void))
{
    pid_t child = fork();
    if (child == 0) {
        body();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void keep_the_order(void)
{
    lock_take(&earlier);
    (void)driver.cuCtxSynchronize;
    state_lock();
    state_assert_locked();
    if (lock_try(&peer))
        lock_release(&peer);
    state_unlock();
    lock_release(&earlier);
}

static void take_an_earlier_lock(void)
{
    state_lock();
    lock_take(&earlier);
}

static void take_two_of_one_rank(void)
{
    lock_take(&earlier);
    lock_take(&peer);
}

static void call_the_driver_under_the_state_lock(void)
{
    state_lock();
    (void)driver.cuCtxSynchronize;
}

static void forget_the_state_lock(void)
{
    state_assert_locked();
}

TEST(a_broken_rule_stops_the_process)
{
    assert_int_equal(status_of(keep_the_order), 0);
    assert_int_equal(status_of(take_an_earlier_lock), EXIT_GPUGUARD_FAILED);
    assert_int_equal(status_of(take_two_of_one_rank), EXIT_GPUGUARD_FAILED);
    assert_int_equal(status_of(call_the_driver_under_the_state_lock), EXIT_GPUGUARD_FAILED);
    assert_int_equal(status_of(forget_the_state_lock), EXIT_GPUGUARD_FAILED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_broken_rule_stops_the_process)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
