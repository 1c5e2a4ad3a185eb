/* The patches of --checks=races. What other threads do during a pause is played by a function. */
#include "patches_testing.h"

enum { OTHER_PC = PC + 0x40, ALL_BUT_NEVER_TRIED = 56 };

static const struct sim_thread other = {
    .index = {3, 0, 1}, .block = {4, 5, 6}, .block_size = {4, 4, 4}, .grid_size = {8, 8, 8}};
static uint32_t window[(RESERVED + TILE_BYTES) / 4];
static uint8_t *bytes;
static void (*meanwhile)(void);
static unsigned pauses;

static struct access_table *device_table(void)
{
    return (struct access_table *)copy;
}

static void pause_once(void)
{
    pauses++;
    patches_block.during_pause = NULL;
    patches_set_thread(&other, 0);
    meanwhile();
    patches_set_thread(&thread, 0);
}

/* Not every try has a pause, so this repeats the call until one has. */
#define DURING(call, action)                                                                       \
    do {                                                                                           \
        memset(device_table()->heat, 0, ACCESS_HEATED);                                            \
        meanwhile = action;                                                                        \
        patches_block.during_pause = pause_once;                                                   \
        for (int left = 100; left && patches_block.during_pause; left--)                           \
            assert_int_equal(call, 0);                                                             \
        assert_null(patches_block.during_pause);                                                   \
    } while (0)

static int global(uint32_t offset, uint32_t size, uint32_t flags, const void *data)
{
    return gpuguard_race_global(kernel, PC, (uintptr_t)bytes + offset, size, flags, data);
}

static void do_nothing(void) {}

static void change_byte_5(void)
{
    bytes[5]++;
}

static void store_sevens(void)
{
    memset(bytes, 7, 8);
}

/* Removes the site that says so. */
static bool race_spread(void)
{
    for (struct access_site *site = bounds_table->sites; site < bounds_table->sites + ACCESS_SITES;
         site++) {
        if (site->ready && site->reason == ACCESS_RACE_SPREAD) {
            *site = (struct access_site){0};
            return true;
        }
    }
    return false;
}

TEST(a_change_under_a_load_or_a_store_is_a_race)
{
    DURING(global(4, 4, READ, NULL), do_nothing);
    assert_false(take().ready);
    DURING(global(4, 4, READ, NULL), change_byte_5);
    struct access_site site = take();
    assert_true(site.reason == ACCESS_RACE && !site.is_write && !site.detail);
    assert_int_equal(site.address, (uintptr_t)bytes + 4);
    DURING(global(4, 4, WRITE, &(uint32_t){0}), change_byte_5);
    assert_true(race_spread());
    assert_true(take().is_write);
    DURING(gpuguard_race_async_copy(kernel, PC, (uintptr_t)bytes + 4, RESERVED, 4), store_sevens);
    assert_true(race_spread());
    assert_int_equal(take().reason, ACCESS_RACE);
}

static void write_memory(int way)
{
    memset(device_table()->heat, ALL_BUT_NEVER_TRIED, ACCESS_HEATED);
    if (way == 0)
        global(16, 4, WRITE, &(uint32_t){0});
    else if (way == 1)
        global(16, 4, READ | WRITE, NULL);
    else
        gpuguard_race_shared(kernel, PC, RESERVED, 4, WRITE, &(uint32_t){0});
}

TEST(a_racing_load_spreads_once_its_own_warp_writes)
{
    struct sim_thread same_warp = thread, other_block = thread;
    same_warp.index[0]++;
    other_block.block[0]++;
    for (int way = 0; way < 3; way++) {
        DURING(global(4, 4, READ, NULL), change_byte_5);
        global(16, 4, READ, NULL);
        patches_set_thread(&other, 0);
        write_memory(way);
        patches_set_thread(&other_block, 0);
        write_memory(way);
        assert_false(race_spread());
        patches_set_thread(&same_warp, 0);
        write_memory(way);
        assert_true(race_spread());
        patches_set_thread(&thread, 0);
        assert_int_equal(take().reason, ACCESS_RACE);
    }
}

TEST(atomics_and_bytes_that_the_access_does_not_use_are_no_race)
{
    DURING(global(4, 4, READ | WRITE, NULL), change_byte_5);
    DURING(global(4, 1, READ, NULL), change_byte_5);
    DURING(global(6, 2, WRITE, &(uint16_t){1}), change_byte_5);
    DURING(global(4, 4, READ, &(uint32_t){0xd}), change_byte_5);
    assert_false(take().ready);
    DURING(global(5, 1, READ, NULL), change_byte_5);
    assert_int_equal(take().size, 1);
    DURING(global(4, 4, READ, &(uint32_t){0x2}), change_byte_5);
    assert_true(take().ready);
    device_table()->raced_warp = 0;
}

TEST(a_store_of_the_same_value_is_no_race_even_if_it_is_made_in_parts)
{
    memset(bytes, 0, 8);
    DURING(global(0, 8, WRITE, &(uint64_t){0x0707070707070707}), store_sevens);
    memset(bytes, 0, 8);
    DURING(global(4, 4, WRITE, &(uint32_t){0x09090109}), change_byte_5);
    assert_false(take().ready);
    DURING(global(4, 4, WRITE, &(uint32_t){0x09090109}), change_byte_5);
    assert_true(take().ready);
}

static void store_to_tile(void)
{
    uint32_t value = window[RESERVED / 4 + 2] + 1;
    gpuguard_race_shared(kernel, OTHER_PC, RESERVED + 8, 4, WRITE, &value);
    window[RESERVED / 4 + 2] = value;
}

static void change_tile_unseen(void)
{
    window[RESERVED / 4 + 2]++;
}

TEST(the_other_side_is_named_only_if_it_stored_during_the_pause)
{
    DURING(gpuguard_race_shared(kernel, PC, RESERVED + 8, 4, READ, NULL), store_to_tile);
    struct access_site site = take();
    assert_true(site.space == ACCESS_IN_SHARED && site.address == 8 && site.limit == TILE_BYTES);
    assert_int_equal(site.detail % (UINT64_C(1) << TRAIL_CHANGE_AT),
                     5 | 19 << TRAIL_THREAD_AT | (uint64_t)(6 * 64 + 5 * 8 + 4) << TRAIL_BLOCK_AT);
    DURING(gpuguard_race_shared(kernel, PC, RESERVED + 8, 4, READ, NULL), change_tile_unseen);
    site = take();
    assert_true(site.ready && !site.detail);
}

/* The patch of a store whose instruction has yet to run. */
static void begin_store_of(uint32_t value)
{
    patches_set_thread(&other, 0);
    gpuguard_race_shared(kernel, OTHER_PC, RESERVED + 8, 4, WRITE, &value);
    patches_set_thread(&thread, 0);
}

TEST(a_store_that_began_before_the_pause_is_named_only_for_its_own_change)
{
    uint32_t *word = &window[RESERVED / 4 + 2];
    *word = 10;
    begin_store_of(11);
    DURING(gpuguard_race_shared(kernel, PC, RESERVED + 8, 4, READ, NULL), change_tile_unseen);
    assert_int_equal(take().detail % (1 << TRAIL_BLOCK_AT), 5 | 19 << TRAIL_THREAD_AT);

    begin_store_of(21);
    *word = 20; /* it has landed, and an atomic has changed the word since */
    DURING(gpuguard_race_shared(kernel, PC, RESERVED + 8, 4, READ, NULL), change_tile_unseen);
    struct access_site site = take();
    assert_true(site.ready && !site.detail);
}

static void count_pause(void)
{
    pauses++;
}

static unsigned pauses_in(unsigned accesses, uint64_t pc)
{
    pauses = 0;
    patches_block.during_pause = count_pause;
    while (accesses--)
        gpuguard_race_global(kernel, pc, (uintptr_t)bytes, 4, READ, NULL);
    patches_block.during_pause = NULL;
    return pauses;
}

TEST(a_hot_instruction_is_seldom_tried_and_a_rare_one_always)
{
    memset(device_table()->heat, 0, ACCESS_HEATED);
    assert_in_range(pauses_in(400, PC), 260, 340); /* three tries in four pause */
    pauses_in(2000000, PC);
    assert_in_range(pauses_in(1024000, PC), 600, 900);
    assert_in_range(pauses_in(400, OTHER_PC), 260, 340);
}

static void race_in_tile(void (*writer)(void))
{
    meanwhile = writer;
    patches_block.during_pause = pause_once;
    while (patches_block.during_pause)
        gpuguard_race_shared(kernel, PC, RESERVED + 8, 4, READ, NULL);
    assert_int_equal(take().reason, ACCESS_RACE);
}

TEST(a_racing_instruction_is_tried_until_the_other_side_is_known_but_not_for_ever)
{
    memset(device_table()->heat, 0, ACCESS_HEATED);
    race_in_tile(change_tile_unseen);
    assert_in_range(pauses_in(400, PC), 260, 340);
    race_in_tile(store_to_tile);
    assert_in_range(pauses_in(400, PC), 0, 5);

    memset(device_table()->heat, 0, ACCESS_HEATED);
    for (int i = 0; i < 20; i++)
        race_in_tile(change_tile_unseen);
    assert_in_range(pauses_in(1024000, PC), 600, 900);
}

TEST(the_bounds_are_checked_too)
{
    REPORTS(global(BUFFER_BYTES, 4, READ, NULL), GLOBAL, (uintptr_t)bytes + BUFFER_BYTES, false);
    REPORTS(gpuguard_race_shared(kernel, PC, RESERVED + TILE_BYTES, 4, READ, NULL), SHARED,
            TILE_BYTES, false);
}

TEST(a_warp_mask_has_to_hold_its_thread)
{
    uint32_t lane = 1U << (3 * 16 + 2 * 4 + 1) % 32;
    SILENT(gpuguard_warp_barrier(kernel, PC, lane));
    gpuguard_warp_barrier(kernel, PC, ~lane);
    struct access_site site = take();
    assert_true(site.reason == ACCESS_WRONG_MASK && site.limit == ~lane);
}

static void reach_same_barrier(void)
{
    gpuguard_block_barrier(kernel, PC, 0, 0, 0);
}

static void reach_other_barrier(void)
{
    gpuguard_block_barrier(kernel, OTHER_PC, 0, 0, 0);
}

static void reach_barriers_that_may_differ(void)
{
    struct sim_thread elsewhere = other;
    gpuguard_block_barrier(kernel, OTHER_PC, 1, 0, 0);
    gpuguard_block_barrier(kernel, OTHER_PC, 0, 64, 0);
    gpuguard_block_barrier(kernel, OTHER_PC, 0, 0, 1);
    elsewhere.block[0]++;
    patches_set_thread(&elsewhere, 0);
    reach_other_barrier();
}

TEST(a_block_has_to_meet_at_one_barrier)
{
    reach_other_barrier(); /* an earlier one */
    DURING(gpuguard_block_barrier(kernel, PC, 0, 0, 0), reach_same_barrier);
    DURING(gpuguard_block_barrier(kernel, PC, 0, 0, 0), reach_barriers_that_may_differ);
    assert_false(take().ready);
    DURING(gpuguard_block_barrier(kernel, PC, 0, 0, 0), reach_other_barrier);
    struct access_site site = take();
    assert_int_equal(site.reason, ACCESS_SPLIT_BARRIER);
    assert_int_equal(site.detail % (1 << TRAIL_BLOCK_AT), 5 | 19 << TRAIL_THREAD_AT);
}

/* These patches read the buffer, so it has to be real memory. */
static int start_with_memory(void **unused)
{
    static _Alignas(16) uint8_t memory[BUFFER_BYTES];
    start(unused);
    bytes = memory;
    uint64_t unit = (uintptr_t)memory - (uintptr_t)memory % ACCESS_UNIT_BYTES;
    bounds_set_arena(unit, 2 * ACCESS_UNIT_BYTES);
    bounds_allow(unit, 2 * ACCESS_UNIT_BYTES, (uintptr_t)memory, (uintptr_t)memory + BUFFER_BYTES);
    patches_block.shared = window;
    update_copy();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_change_under_a_load_or_a_store_is_a_race),
        cmocka_unit_test(a_racing_load_spreads_once_its_own_warp_writes),
        cmocka_unit_test(atomics_and_bytes_that_the_access_does_not_use_are_no_race),
        cmocka_unit_test(a_store_of_the_same_value_is_no_race_even_if_it_is_made_in_parts),
        cmocka_unit_test(the_other_side_is_named_only_if_it_stored_during_the_pause),
        cmocka_unit_test(a_store_that_began_before_the_pause_is_named_only_for_its_own_change),
        cmocka_unit_test(a_hot_instruction_is_seldom_tried_and_a_rare_one_always),
        cmocka_unit_test(
            a_racing_instruction_is_tried_until_the_other_side_is_known_but_not_for_ever),
        cmocka_unit_test(the_bounds_are_checked_too),
        cmocka_unit_test(a_warp_mask_has_to_hold_its_thread),
        cmocka_unit_test(a_block_has_to_meet_at_one_barrier),
    };
    return cmocka_run_group_tests(tests, start_with_memory, NULL);
}
