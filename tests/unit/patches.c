/* The patches of --thorough that check bounds. */
#include "patches_testing.h"

static int global(uint64_t address, uint32_t size, uint32_t flags)
{
    return gpuguard_global(kernel, PC, address, size, flags, NULL);
}

static int shared(uint32_t offset, uint32_t size)
{
    return gpuguard_shared(kernel, PC, RESERVED + offset, size, WRITE, NULL);
}

TEST(a_buffer_is_exact_on_both_sides_at_every_width)
{
    for (uint32_t size = 1; size <= 16; size *= 2) {
        SILENT(global(BUFFER, size, READ));
        SILENT(global(BUFFER + BUFFER_BYTES - size, size, WRITE));
        REPORTS(global(BUFFER - size, size, READ), GLOBAL, BUFFER - size, false);
        REPORTS(global(BUFFER + BUFFER_BYTES, size, WRITE), GLOBAL, BUFFER + BUFFER_BYTES, true);
    }
    REPORTS(global(ARENA, 4, READ), GLOBAL, ARENA, false);
}

TEST(other_memory_is_allowed_unless_it_is_poisoned_or_impossible)
{
    SILENT(global(ELSEWHERE + 100, 4, READ));
    bounds_poison(ELSEWHERE + 102, 10, true);
    REPORTS(global(ELSEWHERE + 100, 4, READ), GLOBAL, ELSEWHERE + 100, false);
    SILENT(global(ELSEWHERE + 100, 2, READ));
    SILENT(global(ELSEWHERE + 112, 16, READ));
    REPORTS(global(8, 8, READ), GLOBAL, 8, false);
    REPORTS(global(UINT64_MAX - 7, 8, WRITE), GLOBAL, UINT64_MAX - 7, true);
    REPORTS(global(INT64_MAX - 7, 8, WRITE), GLOBAL, INT64_MAX - 7, true);
}

TEST(an_address_outside_the_arena_does_not_take_the_bounds_of_a_unit)
{
    uint64_t alias = BUFFER - ACCESS_UNITS * ACCESS_UNIT_BYTES;
    assert_int_equal(ACCESS_UNIT(alias), ACCESS_UNIT(BUFFER));
    SILENT(global(alias - 4, 4, READ));
    bounds_poison(alias, 4, true);
    REPORTS(global(alias, 4, READ), GLOBAL, alias, false);
    REPORTS(global(BUFFER | UINT64_C(1) << 63, 4, READ), GLOBAL, BUFFER | UINT64_C(1) << 63, false);
}

TEST(prefetches_unused_bytes_and_unchosen_kernels_are_no_errors)
{
    bounds_poison(ELSEWHERE + 204, 4, true);
    SILENT(gpuguard_global(kernel, PC, ELSEWHERE + 192, 16, READ, &(uint32_t){0x0fff}));
    REPORTS(gpuguard_global(kernel, PC, ELSEWHERE + 192, 16, READ, &(uint32_t){0x1fff}), GLOBAL,
            ELSEWHERE + 192, false);
    SILENT(global(BUFFER - 4, 4, READ | PREFETCH));
    const uint64_t unchosen[] = {0, (uintptr_t)bounds_table, 1234, UINT64_MAX};
    for (size_t i = 0; i < LENGTH(unchosen); i++) {
        SILENT(gpuguard_global(unchosen[i], PC, BUFFER - 4, 4, READ, NULL));
        SILENT(gpuguard_shared(unchosen[i], PC, 1 << 20, 4, READ, NULL));
        SILENT(gpuguard_local(unchosen[i], PC, STACK_TOP, 4, READ, NULL));
        SILENT(gpuguard_async_source(unchosen[i], PC, BUFFER - 4, 0, 4));
        SILENT(gpuguard_async_copy(unchosen[i], PC, BUFFER - 4, 0, 4));
        SILENT(gpuguard_bulk_read(unchosen[i], PC, BUFFER - 16, 0, 0, 1, 0));
        SILENT(gpuguard_bulk_write(unchosen[i], PC, BUFFER - 16, 0, 1));
    }
}

TEST(a_site_keeps_its_first_access_and_counts_the_rest)
{
    for (uint64_t i = 0; i < ACCESS_COUNT_LIMIT + 10; i++)
        global(BUFFER + BUFFER_BYTES + i, 1, READ);
    struct access_site site = take();
    assert_int_equal(site.address, BUFFER + BUFFER_BYTES);
    assert_int_equal(site.count, ACCESS_COUNT_LIMIT);
    assert_int_equal(site.pc, PC);
    assert_int_equal(site.kernel, (uintptr_t)&bounds_table->kernels[ACCESS_KERNELS - 1]);
    assert_memory_equal(site.thread, thread.index, sizeof site.thread);
    assert_memory_equal(site.block, thread.block, sizeof site.block);
}

TEST(shared_memory_ends_after_its_static_and_dynamic_parts)
{
    SILENT(shared(TILE_BYTES - 4, 4));
    REPORTS(shared(TILE_BYTES, 4), SHARED, TILE_BYTES, true);
    SILENT(shared(3U << 24 | (TILE_BYTES - 4), 4)); /* in another block of the cluster */
    patches_set_thread(&thread, 64);
    SILENT(shared(TILE_BYTES + 60, 4));
    REPORTS(shared(TILE_BYTES + 64, 4), SHARED, TILE_BYTES + 64, true);
    patches_set_thread(&thread, 0);
}

TEST(local_memory_ends_at_the_top_of_the_stack)
{
    SILENT(gpuguard_local(kernel, PC, STACK_TOP - 4, 4, READ, NULL));
    REPORTS(gpuguard_local(kernel, PC, STACK_TOP, 4, READ, NULL), LOCAL, STACK_TOP, false);
}

TEST(a_kernel_that_the_device_launched_has_other_bounds)
{
    uint64_t elsewhere = PC + CODE_BYTES;
    patches_block.total_shared_bytes = 2 * TILE_BYTES;
    patches_block.stack_pointer = PATCH_STACK - 32;
    SILENT(gpuguard_shared(kernel, elsewhere, RESERVED + TILE_BYTES, 4, WRITE, NULL));
    REPORTS(gpuguard_shared(kernel, elsewhere, RESERVED + 2 * TILE_BYTES, 4, WRITE, NULL), SHARED,
            2 * TILE_BYTES, true);
    REPORTS(shared(TILE_BYTES, 4), SHARED, TILE_BYTES, true);
    SILENT(gpuguard_local(kernel, elsewhere, PATCH_STACK - 16, 4, READ, NULL));
    REPORTS(gpuguard_local(kernel, elsewhere, 1 << 24, 4, READ, NULL), LOCAL, 1 << 24, false);
    patches_block = (struct patches_registers){.stack_pointer = PATCH_STACK};
}

#define GIVES(call, why) (update_copy(), (void)(call), assert_int_equal(take().reason, why))

TEST(misaligned_accesses_and_words_that_begin_inside_are_told_apart)
{
    GIVES(global(BUFFER + 2, 4, READ), ACCESS_MISALIGNED);
    GIVES(shared(2, 4), ACCESS_MISALIGNED);
    GIVES(gpuguard_local(kernel, PC, STACK_TOP - 12, 8, READ, NULL), ACCESS_MISALIGNED);
    uint64_t word = ELSEWHERE + 300;
    bounds_poison(word + 2, 30, true);
    GIVES(global(word, 4, READ), ACCESS_WORD_READ);
    GIVES(global(word, 4, READ | WRITE), ACCESS_WORD_ATOMIC);
    global(word, 4, WRITE);
    global(word, 4, WRITE);
    struct access_site store = take();
    assert_true(store.count == 2 && store.reason == ACCESS_OUT_OF_BOUNDS);
    global(word + 4, 4, READ | WRITE);
    struct access_site outside = take();
    assert_true(outside.ready && outside.reason == ACCESS_OUT_OF_BOUNDS);
}

TEST(a_trace_is_written_once_and_is_no_finding)
{
    update_copy();
    uint64_t unknown = ELSEWHERE + 8 * GIB, floor = STACK_TOP - STACK_BYTES;
    global(unknown + 8, 4, READ);
    assert_int_equal(take_from(bounds_table->traces).address, unknown + 8);
    global(unknown + 4096, 4, READ);
    global(BUFFER, 4, READ);
    gpuguard_local(kernel, PC, floor, 4, WRITE, NULL);
    assert_false(take_from(bounds_table->traces).ready);
    gpuguard_local(kernel, PC, floor - 4, 4, WRITE, NULL);
    struct access_site trace = take_from(bounds_table->traces);
    assert_true(trace.reason == ACCESS_BELOW_STACK && trace.limit == STACK_BYTES);
    assert_false(take().ready);
}

TEST(an_asynchronous_copy_is_judged_by_its_first_byte)
{
    uint64_t end = BUFFER + BUFFER_BYTES;
    SILENT(gpuguard_async_copy(kernel, PC, end - 4, RESERVED, 16));
    SILENT(gpuguard_async_copy(kernel, PC, 0, RESERVED, 16));
    REPORTS(gpuguard_async_copy(kernel, PC, end, RESERVED, 16), GLOBAL, end, false);
    REPORTS(gpuguard_async_copy(kernel, PC, BUFFER, RESERVED + TILE_BYTES, 16), SHARED, TILE_BYTES,
            true);
}

TEST(in_a_library_only_the_source_of_such_a_copy_is_checked)
{
    uint64_t end = BUFFER + BUFFER_BYTES;
    SILENT(gpuguard_async_source(kernel, PC, end - 4, RESERVED + TILE_BYTES, 16));
    REPORTS(gpuguard_async_source(kernel, PC, end, RESERVED, 16), GLOBAL, end, false);
}

TEST(a_bulk_copy_is_checked_at_both_ends_of_both_sides)
{
    uint64_t end = BUFFER + BUFFER_BYTES;
    uint32_t multicast = 3U << 16;
    SILENT(gpuguard_bulk_read(kernel, PC, end - 64, RESERVED, 0, multicast | 4, true));
    SILENT(gpuguard_bulk_write(kernel, PC, end - 64, RESERVED, 4));
    SILENT(gpuguard_bulk_write(kernel, PC, end, RESERVED, 0));
    REPORTS(gpuguard_bulk_read(kernel, PC, end - 64, RESERVED, 0, 5, false), GLOBAL, end, false);
    REPORTS(gpuguard_bulk_write(kernel, PC, end - 64, RESERVED, 5), GLOBAL, end, true);
    REPORTS(gpuguard_bulk_write(kernel, PC, BUFFER - 16, RESERVED, 4), GLOBAL, BUFFER - 16, true);
    REPORTS(gpuguard_bulk_read(kernel, PC, BUFFER, RESERVED, 0, 16, false), SHARED, 0, true);
    REPORTS(gpuguard_bulk_write(kernel, PC, BUFFER, RESERVED, 16), SHARED, 0, false);
}

TEST(a_copy_that_is_behind_gives_no_finding)
{
    struct slot slot = {.start = ARENA + ACCESS_UNIT_BYTES, .span = ACCESS_UNIT_BYTES};
    uint64_t fresh = slot.start + MIB, freed = ELSEWHERE + GIB;
    uint32_t *tile = &bounds_table->kernels[ACCESS_KERNELS - 1].shared_bytes;
    bounds_poison(freed, 4, true);
    REPORTS(global(freed, 4, READ), GLOBAL, freed, false);

    copy_is_stale = true;
    bounds_poison(freed, 4, false);
    bounds_allow(slot.start, slot.span, fresh, fresh + 64);
    *tile += 16;
    SILENT(global(freed, 4, READ));
    SILENT(global(fresh, 4, READ));
    SILENT(gpuguard_bulk_write(kernel, PC, fresh, RESERVED, 4));
    SILENT(shared(TILE_BYTES + 12, 4));
    REPORTS(global(fresh + 64, 4, READ), GLOBAL, fresh + 64, false);
    REPORTS(shared(TILE_BYTES + 16, 4), SHARED, TILE_BYTES + 16, true);
    *tile -= 16;
    copy_is_stale = false;
}

TEST(every_kind_of_change_reaches_the_copy)
{
    struct slot slot = {.start = ARENA + 5 * ACCESS_UNIT_BYTES, .span = ACCESS_UNIT_BYTES};
    uint64_t buffer = slot.start + MIB, far = 2 * ELSEWHERE;
    bounds_allow(slot.start, slot.span, buffer, buffer + 128);
    SILENT(global(buffer + 64, 4, READ));
    bounds_allow(slot.start, slot.span, buffer, buffer + 64);
    REPORTS(global(buffer + 64, 4, READ), GLOBAL, buffer + 64, false);
    bounds_poison(buffer + 8, 4, true);
    REPORTS(global(buffer + 8, 4, READ), GLOBAL, buffer + 8, false);

    /* More chunks than one batch holds. */
    const uint64_t pages = 2048, end = far + pages * ACCESS_PAGE_BYTES;
    bounds_poison(far, end - far, true);
    for (uint64_t at = far + 1; at < end; at += ACCESS_PAGE_BYTES)
        REPORTS(global(at, 1, READ), GLOBAL, at, false);
    uint16_t chunks[TABLE_COPY_BATCH];
    assert_int_equal(bounds_changes(bounds_version(), &(uint32_t){0}, chunks), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_is_exact_on_both_sides_at_every_width),
        cmocka_unit_test(other_memory_is_allowed_unless_it_is_poisoned_or_impossible),
        cmocka_unit_test(an_address_outside_the_arena_does_not_take_the_bounds_of_a_unit),
        cmocka_unit_test(prefetches_unused_bytes_and_unchosen_kernels_are_no_errors),
        cmocka_unit_test(a_site_keeps_its_first_access_and_counts_the_rest),
        cmocka_unit_test(shared_memory_ends_after_its_static_and_dynamic_parts),
        cmocka_unit_test(local_memory_ends_at_the_top_of_the_stack),
        cmocka_unit_test(a_kernel_that_the_device_launched_has_other_bounds),
        cmocka_unit_test(misaligned_accesses_and_words_that_begin_inside_are_told_apart),
        cmocka_unit_test(a_trace_is_written_once_and_is_no_finding),
        cmocka_unit_test(an_asynchronous_copy_is_judged_by_its_first_byte),
        cmocka_unit_test(in_a_library_only_the_source_of_such_a_copy_is_checked),
        cmocka_unit_test(a_bulk_copy_is_checked_at_both_ends_of_both_sides),
        cmocka_unit_test(a_copy_that_is_behind_gives_no_finding),
        cmocka_unit_test(every_kind_of_change_reaches_the_copy),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
