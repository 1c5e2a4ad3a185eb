/* The exact check of shared memory. The threads of a block make their calls one after another. */
#include "patches_testing.h"

#include "base/hash.h"

enum { THREADS = 64, GRANULES = SHADOW_BYTES / 2 / ACCESS_SHADOW_GRANULE };

static uint32_t window[(RESERVED + TILE_BYTES) / 4];

static struct access_table *device_table(void)
{
    return (struct access_table *)copy;
}

static void become(unsigned number)
{
    static struct sim_thread own = {.block_size = {THREADS, 1, 1}, .grid_size = {1, 1, 1}};
    own.index[0] = number;
    patches_set_thread(&own, 0);
}

static void start_block(void)
{
    become(0);
    patches_take_shadow(kernel);
}

/* Returns the reason that it reports, or 0. */
static uint32_t touch(unsigned number, uint32_t offset, uint32_t size, uint32_t flags,
                      uint32_t value)
{
    become(number);
    memset(device_table()->reported, 0, sizeof device_table()->reported);
    gpuguard_race_shared(kernel, PC, RESERVED + offset, size, flags,
                         flags == WRITE ? &value : NULL);
    return bounds_table->has_sites ? take().reason : 0;
}

static uint32_t load(unsigned number)
{
    return touch(number, 8, 4, READ, 0);
}

static uint32_t store(unsigned number, uint32_t value)
{
    return touch(number, 8, 4, WRITE, value);
}

static void block_barrier(uint32_t threads)
{
    for (unsigned number = 0; number < THREADS; number++) {
        become(number);
        gpuguard_block_barrier(kernel, PC, 1, threads, 0);
    }
}

static void warp_barrier(unsigned warp, uint32_t mask)
{
    for (unsigned lane = 0; lane < 32; lane++) {
        become(32 * warp + lane);
        if (mask >> lane & 1)
            gpuguard_warp_barrier(kernel, PC, mask);
    }
}

TEST(only_the_right_barrier_orders_two_threads)
{
    start_block();
    assert_false(store(1, 0) || load(1));
    assert_int_equal(load(2), ACCESS_UNORDERED_LANES);
    warp_barrier(0, ~0U);
    assert_false(load(2));
    assert_int_equal(load(40), ACCESS_UNORDERED);
    block_barrier(0);
    assert_false(load(40));
    assert_int_equal(store(1, 0), ACCESS_UNORDERED);
}

TEST(a_thread_that_waits_at_the_next_barrier_has_ordered_nothing)
{
    start_block();
    store(1, 0);
    gpuguard_block_barrier(kernel, PC, 1, 0, 0);
    assert_int_equal(load(40), ACCESS_UNORDERED);
}

TEST(a_barrier_for_some_threads_ends_the_check_of_those)
{
    start_block();
    warp_barrier(0, 3);
    store(4, 0);
    assert_false(load(5));
    assert_int_equal(load(40), ACCESS_UNORDERED);
    block_barrier(32);
    assert_false(store(4, 1) || load(40));
}

TEST(the_same_value_other_bytes_and_atomics_are_no_race)
{
    start_block();
    assert_false(store(1, 7) || load(1) || store(40, 7) || load(40) || load(1));
    assert_false(touch(1, 16, 2, WRITE, 1) || touch(40, 18, 2, WRITE, 2) ||
                 touch(2, 16, 1, READ, 0));
    assert_false(touch(1, 24, 4, READ | WRITE, 0) || touch(40, 24, 4, READ | WRITE, 0));
    assert_int_equal(touch(41, 24, 4, READ, 0), ACCESS_UNORDERED);
    assert_int_equal(touch(3, 16, 8, READ, 0), ACCESS_UNORDERED);
}

TEST(a_block_is_left_alone_once_the_ring_has_come_round)
{
    start_block();
    store(1, 0);
    device_table()->shadow_taken += GRANULES;
    assert_false(load(40));
}

/* Each program on one word runs until its first race, which a list of its accesses shows. */
TEST(random_programs_get_exact_verdicts)
{
    static const unsigned some[] = {0, 1, 5, 32, 33, 63};
    uint64_t draws = 0, races = 0;
    for (int program = 0; program < 3000; program++) {
        struct {
            bool loaded, stored, in_warp_loaded, in_warp_stored;
        } did[THREADS] = {0};
        start_block();
        for (uint32_t step = 1, racing = 0; step < 30 && !racing; step++) {
            uint64_t bits = hash_mix(1, ++draws) >> 32, kind = bits / 6 % 10;
            unsigned own = some[bits % 6];
            bool stores = kind == 0;
            if (kind == 1 || kind == 2) {
                block_barrier(0);
                memset(did, 0, sizeof did);
            } else if (kind == 3 || kind == 4) {
                warp_barrier(own / 32, ~0U);
                for (unsigned other = own / 32 * 32; other / 32 == own / 32; other++)
                    did[other].in_warp_loaded = did[other].in_warp_stored = false;
            } else {
                for (unsigned other = 0; other < THREADS; other++)
                    racing |=
                        other != own &&
                        (other / 32 == own / 32
                             ? did[other].in_warp_stored || (stores && did[other].in_warp_loaded)
                             : did[other].stored || (stores && did[other].loaded));
                assert_int_equal((stores ? store(own, step) : load(own)) != 0, racing);
                did[own].stored |= stores, did[own].in_warp_stored |= stores;
                did[own].loaded |= !stores, did[own].in_warp_loaded |= !stores;
                races += racing;
            }
        }
    }
    assert_in_range(races, 1000, 2900);
}

static int start_with_shadow(void **unused)
{
    start(unused);
    bounds_table->kernels[ACCESS_KERNELS - 1].is_shadowed = 1;
    patches_block.shared = window;
    update_copy();
    device_table()->shadow_granules = GRANULES;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_right_barrier_orders_two_threads),
        cmocka_unit_test(a_thread_that_waits_at_the_next_barrier_has_ordered_nothing),
        cmocka_unit_test(a_barrier_for_some_threads_ends_the_check_of_those),
        cmocka_unit_test(the_same_value_other_bytes_and_atomics_are_no_race),
        cmocka_unit_test(a_block_is_left_alone_once_the_ring_has_come_round),
        cmocka_unit_test(random_programs_get_exact_verdicts),
    };
    return cmocka_run_group_tests(tests, start_with_shadow, NULL);
}
