/* How --thorough-budget shares out its time, on a clock of the test's own. Each test needs a
 * process of its own:
 *
 *     budget TEST */
#include "heap_testing.h"

#include "base/platform.h"
#include "checks/budget.h"
#include "record/journal.h"

#define PLAIN_TIME (50 * MICROSECONDS)
#define CHECK_TIME (20 * MILLISECONDS)

static uint64_t now = SECONDS, spent;

static struct budget_request request(bool is_own, uint64_t site, uint64_t remainder)
{
    uint64_t hash = hash_mix(is_own + 1, site);
    return (struct budget_request){hash, hash_mix(hash, remainder), is_own};
}

/* Returns whether it was checked. */
static bool launch(struct budget_request what, uint64_t check_time)
{
    now += PLAIN_TIME;
    enum budget_grant grant = budget_ask(&what, now);
    if (grant) {
        budget_note_checked(&what);
        budget_charge(grant, check_time);
        now += check_time;
        spent += check_time;
    }
    return grant != BUDGET_REFUSED;
}

static void spend_head_start(void)
{
    assert_true(launch(request(false, 0, 0), 3 * SECONDS));
    spent = 0;
}

TEST(a_short_program_is_checked_in_full)
{
    for (int i = 0; i < 150; i++)
        assert_true(launch(request(false, 1, 1), CHECK_TIME));
    assert_false(launch(request(false, 1, 1), CHECK_TIME));
}

TEST(a_slow_start_keeps_a_second_of_the_head_start_for_new_launches)
{
    assert_true(launch(request(false, 0, 0), CHECK_TIME));
    now += 3 * SECONDS;
    spent = 0;
    while (launch(request(false, 0, 0), CHECK_TIME))
        continue;
    assert_in_range(spent, SECONDS / 4, SECONDS / 3);
    for (uint64_t site = 1; launch(request(false, site, 0), CHECK_TIME);)
        site++;
    assert_in_range(spent, SECONDS, SECONDS + SECONDS / 10);
}

TEST(a_light_program_is_checked_in_full_for_good)
{
    for (int i = 0; i < 1000; i++) {
        assert_true(launch(request(false, 1, 1), CHECK_TIME));
        now += 25 * CHECK_TIME;
    }
}

/* Any mix may use the reserve of a second once. */
TEST(any_job_spends_its_share_and_no_more)
{
    spend_head_start();
    uint64_t start = now, fresh = 100;
    for (unsigned mix = 0; mix < 8; mix++) {
        uint64_t before = spent;
        for (uint64_t end = now + 100 * SECONDS; now < end; fresh++) {
            bool is_own = mix & 1 && fresh % 2;
            launch(request(is_own, mix & 2 ? fresh : 1, mix & 4 ? fresh : 1), CHECK_TIME);
            assert_true(spent <= (now - start) / 20 + 3 * SECONDS / 20 + SECONDS + 2 * CHECK_TIME);
        }
        assert_true(spent - before >= 3 * SECONDS);
    }
}

TEST(a_debt_for_a_library_does_not_keep_the_programs_new_kernel_waiting)
{
    spend_head_start();
    assert_true(launch(request(false, 1, 1), 10 * SECONDS));
    assert_false(launch(request(false, 2, 1), CHECK_TIME));
    assert_true(launch(request(true, 1, 1), CHECK_TIME));
    assert_false(launch(request(true, 1, 1), CHECK_TIME));
    assert_true(launch(request(true, 1, 2), CHECK_TIME));
}

/* Once it has settled, the launches of each kind shut out those of the kinds after it. */
TEST(likelier_launches_come_first)
{
    enum { KINDS = 6 };
    spend_head_start();
    assert_true(launch(request(true, 0, 0), CHECK_TIME));
    uint64_t fresh = 1;
    for (int first = KINDS; first-- > 0;) {
        int checks[KINDS] = {0};
        for (uint64_t settled = now + 30 * SECONDS; now < settled + 10 * SECONDS; fresh++) {
            const struct budget_request kinds[KINDS] = {
                request(true, fresh, 0),  request(true, 0, fresh), request(false, fresh, 0),
                request(false, 0, fresh), request(true, 0, 0),     request(false, 0, 0)};
            for (int kind = KINDS; kind-- > first;)
                checks[kind] += launch(kinds[kind], CHECK_TIME) && now > settled;
        }
        assert_in_range(checks[first], 20, 30);
        for (int kind = first + 1; kind < KINDS; kind++)
            assert_int_equal(checks[kind], 0);
    }
}

TEST(thousands_of_checked_launches_do_not_push_each_other_out)
{
    enum { SITES = 5000 };
    for (uint64_t site = 0; site < SITES; site++)
        assert_true(launch(request(true, site, site), 0));
    spend_head_start();
    for (uint64_t site = 0; site < SITES; site++)
        assert_false(launch(request(true, site, site), 0));
}

TEST(an_idle_job_saves_up_one_second_at_most)
{
    spend_head_start();
    now += 3600 * SECONDS;
    for (uint64_t site = 1; launch(request(false, site, 0), CHECK_TIME);)
        site++;
    assert_in_range(spent, SECONDS, SECONDS + SECONDS / 10);
}

int main(__attribute__((unused)) int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_program_is_checked_in_full),
        cmocka_unit_test(a_slow_start_keeps_a_second_of_the_head_start_for_new_launches),
        cmocka_unit_test(a_light_program_is_checked_in_full_for_good),
        cmocka_unit_test(any_job_spends_its_share_and_no_more),
        cmocka_unit_test(a_debt_for_a_library_does_not_keep_the_programs_new_kernel_waiting),
        cmocka_unit_test(likelier_launches_come_first),
        cmocka_unit_test(thousands_of_checked_launches_do_not_push_each_other_out),
        cmocka_unit_test(an_idle_job_saves_up_one_second_at_most),
    };
    cmocka_set_test_filter(arguments[1]);
    settings.thorough_budget = 5;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
