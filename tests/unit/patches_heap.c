/* The patches that follow malloc and free in a kernel. */
#include "patches_testing.h"

#define HEAP (ELSEWHERE + 0x920)
#define TABLE_SPAN ((uint64_t)ACCESS_HEAP_GRANULES * 16)

static int clear(__attribute__((unused)) void **unused)
{
    memset(((struct access_table *)copy)->heap, 0, sizeof bounds_table->heap);
    update_copy();
    return 0;
}

static struct access_site store(uint64_t address, uint32_t size)
{
    gpuguard_global(kernel, PC, address, size, WRITE, NULL);
    return take();
}

static struct access_site release(uint64_t address)
{
    gpuguard_free(kernel, PC, address);
    return take();
}

static void assert_names(struct access_site site, enum access_reason reason, uint64_t buffer,
                         uint32_t size)
{
    assert_true(site.ready);
    assert_int_equal(site.reason, reason);
    assert_int_equal(site.detail, buffer);
    assert_int_equal(site.limit, size);
}

TEST(a_buffer_of_any_size_is_exact_on_both_sides)
{
    for (uint32_t size = 1; size <= 50; size++) {
        gpuguard_malloc(kernel, PC, HEAP, size);
        for (uint32_t offset = 0; offset < size; offset++)
            assert_false(store(HEAP + offset, 1).ready);
        assert_names(store(HEAP + size, 1), ACCESS_HEAP_OUT_OF_BOUNDS, HEAP, size);
        assert_names(store(HEAP - 1, 1), ACCESS_HEAP_OUT_OF_BOUNDS, HEAP, size);
        assert_false(release(HEAP).ready);
    }
}

TEST(a_freed_buffer_is_forbidden_until_it_is_handed_out_again)
{
    gpuguard_malloc(kernel, PC, HEAP, 40);
    assert_names(release(HEAP + 16), ACCESS_HEAP_BAD_FREE, HEAP, 40);
    assert_false(release(HEAP).ready);
    assert_names(store(HEAP + 36, 4), ACCESS_HEAP_FREED, HEAP, 40);
    assert_names(release(HEAP), ACCESS_HEAP_DOUBLE_FREE, HEAP, 40);
    gpuguard_malloc(kernel, PC, HEAP - 32, 100);
    assert_false(store(HEAP + 36, 4).ready);
    assert_false(release(0).ready);
}

TEST(a_red_zone_never_covers_a_neighbour)
{
    gpuguard_malloc(kernel, PC, HEAP, 32);
    gpuguard_malloc(kernel, PC, HEAP + 32, 32);
    gpuguard_malloc(kernel, PC, HEAP - 32, 32);
    for (uint64_t address = HEAP - 32; address < HEAP + 64; address += 16)
        assert_false(store(address, 16).ready);
}

TEST(a_heap_larger_than_the_table_gives_no_false_finding)
{
    gpuguard_malloc(kernel, PC, HEAP, 32);
    gpuguard_malloc(kernel, PC, HEAP + TABLE_SPAN, 20);
    release(HEAP + TABLE_SPAN);
    gpuguard_malloc(kernel, PC, HEAP + 32, 32);
    assert_false(store(HEAP + 16, 16).ready);
    assert_false(release(HEAP).ready);
    gpuguard_malloc(kernel, PC, HEAP, TABLE_SPAN + 64);
    assert_false(store(HEAP + TABLE_SPAN + 48, 16).ready);
    assert_false(store(HEAP + 64, 16).ready);
}

TEST(the_word_around_a_narrow_atomic_is_let_through)
{
    gpuguard_malloc(kernel, PC, HEAP, 6);
    SILENT(gpuguard_global(kernel, PC, HEAP + 4, 4, READ | WRITE, NULL));
    assert_true(store(HEAP + 4, 4).ready);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_buffer_of_any_size_is_exact_on_both_sides, clear),
        cmocka_unit_test_setup(a_freed_buffer_is_forbidden_until_it_is_handed_out_again, clear),
        cmocka_unit_test_setup(a_red_zone_never_covers_a_neighbour, clear),
        cmocka_unit_test_setup(a_heap_larger_than_the_table_gives_no_false_finding, clear),
        cmocka_unit_test_setup(the_word_around_a_narrow_atomic_is_let_through, clear),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
