/* The table that remembers which launches have been seen. */
#include "heap_testing.h"

#include "base/platform.h"
#include "base/tally.h"

static uint64_t in_one_set(uint64_t number)
{
    return number << 40 | 7;
}

TEST(a_count_stops_at_its_limit)
{
    static struct tally tally;
    for (uint64_t number = 0; number < 2; number++) {
        for (unsigned seen = 0; seen < 10; seen++) {
            assert_int_equal(tally_count(&tally, in_one_set(number)), least(seen, TALLY_MOST));
            assert_int_equal(tally_add(&tally, in_one_set(number)), least(seen, TALLY_MOST));
        }
    }
}

TEST(a_full_set_forgets_only_its_oldest_hash)
{
    static struct tally tally;
    for (uint64_t number = 1; number <= TALLY_WAYS + 1; number++)
        assert_int_equal(tally_add(&tally, in_one_set(number)), 0);
    for (uint64_t number = 1; number <= TALLY_WAYS + 1; number++)
        assert_int_equal(tally_count(&tally, in_one_set(number)), number > 1);
}

TEST(a_step_of_five_thousand_launches_is_remembered_whole)
{
    static struct tally tally;
    for (unsigned step = 0; step < 3; step++) {
        for (uint64_t launch = 0; launch < 5000; launch++)
            assert_int_equal(tally_add(&tally, hash_mix(hash_mix(1, launch), 2)), step);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_count_stops_at_its_limit),
        cmocka_unit_test(a_full_set_forgets_only_its_oldest_hash),
        cmocka_unit_test(a_step_of_five_thousand_launches_is_remembered_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
