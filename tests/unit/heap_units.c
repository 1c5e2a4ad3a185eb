/* The parts of the library that need no driver: layouts, canaries, spans, fences, poison, globs. */
#include "heap_testing.h"

#include "base/fatal.h"
#include "evidence/misuse.h"
#include "heap/bounds.h"
#include "heap/private/packed.h"
#include "model/selection.h"
#include "record/journal.h"
#include "sim/sanitizer/patches.h"

#include <stdlib.h>
#include <string.h>

static void expect_layout(struct layout layout, uint64_t bytes, uint64_t offset, uint16_t front,
                          uint16_t back)
{
    assert_int_equal(layout.bytes, bytes);
    assert_int_equal(layout.offset, offset);
    assert_int_equal(layout.front, front);
    assert_int_equal(layout.back, back);
}

TEST(a_buffer_ends_as_near_the_guard_as_its_alignment_allows)
{
    settings = (struct options){.guard = GUARD_END};
    expect_layout(layout_guarded(1000, 256, GPU_PAGE), 2 * MIB, 2 * MIB - 1024, 4096, 24);
    expect_layout(layout_guarded(1000, 1, GPU_PAGE), 2 * MIB, 2 * MIB - 1000, 4096, 0);
    expect_layout(layout_guarded(2 * MIB, 256, GPU_PAGE), 2 * MIB, 0, 0, 0);
    expect_layout(layout_guarded(2 * MIB + 1, 256, GPU_PAGE), 4 * MIB, 2 * MIB - 256, 4096, 255);
    settings.slack = 100;
    expect_layout(layout_guarded(1000, 256, GPU_PAGE), 2 * MIB, 2 * MIB - 1280, 4096, 280);
    expect_layout(layout_guarded(2 * MIB, 4, GPU_PAGE), 4 * MIB, 2 * MIB - 100, 4096, 100);
}

TEST(a_front_guard_leaves_the_canary_behind)
{
    settings = (struct options){.guard = GUARD_FRONT};
    expect_layout(layout_guarded(1000, 256, GPU_PAGE), 2 * MIB, 0, 0, 4096);
    struct layout full = layout_guarded(2 * MIB - 8, 256, GPU_PAGE);
    expect_layout(full, 2 * MIB, 0, 0, 8);
    expect_layout(layout_stretched(full, 4 * MIB), 4 * MIB, 0, 0, 4096);
}

static void expect_sound(struct layout layout, uint64_t size, uint64_t align)
{
    assert_int_equal(layout.size, size);
    assert_int_equal(layout.offset % align, 0);
    assert_true(layout.front <= layout.offset);
    assert_true(layout.offset + size + most(layout.back, settings.slack) <= layout.bytes);
}

TEST(every_layout_holds_its_buffer_and_canaries)
{
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++) {
        uint64_t size = 1 + random_below(&seed, UINT64_C(1) << random_below(&seed, 40));
        uint64_t align = UINT64_C(1) << random_below(&seed, 22);
        settings.slack = random_below(&seed, UINT64_C(1) << random_below(&seed, 24));
        settings.guard = (int)random_below(&seed, 2);

        struct layout tight = layout_guarded(size, align, GPU_PAGE);
        struct layout loose = layout_stretched(tight, tight.bytes + i % 3 * GPU_PAGE);
        expect_sound(tight, size, align);
        expect_sound(loose, size, align);
        assert_true(tight.bytes - size - settings.slack < GPU_PAGE);
        assert_int_equal(loose.bytes - loose.surplus, tight.bytes);
        uint64_t behind = loose.bytes - loose.offset - size - settings.slack;
        assert_true(settings.guard == GUARD_END ? behind < align : loose.offset == 0);

        struct layout cell = layout_packed(size, align);
        expect_sound(cell, size, align);
        assert_true(cell.front >= 256 && cell.back >= 64 && cell.bytes % align == 0);
        uint64_t chunk = packed_chunk_bytes(cell.bytes);
        assert_true(chunk % GPU_PAGE == 0 && chunk % cell.bytes <= chunk / 50);
        assert_true(chunk <= cell.bytes + 102 * MIB);
    }
}

static bool is_canary(const struct layout *layout, uint64_t at)
{
    return at - (layout->offset - layout->front) < layout->front ||
           at - (layout->offset + layout->size) < layout->back;
}

TEST(the_canaries_for_neighbours_cover_them_and_stay_in_the_block)
{
    uint64_t seed = 3;
    for (int i = 0; i < 20000; i++) {
        settings = (struct options){.guard = (int)random_below(&seed, 2),
                                    .align = UINT64_C(1) << random_below(&seed, 13),
                                    .slack = i % 3 ? 0 : random_below(&seed, 10000)};
        uint64_t size = 1 + random_below(&seed, UINT64_C(1) << random_below(&seed, 26));
        uint64_t other =
            (size - 1) / NEIGHBOUR_STEP * NEIGHBOUR_STEP + 1 + random_below(&seed, NEIGHBOUR_STEP);
        struct layout first = layout_guarded(size, settings.align, GPU_PAGE);
        struct layout second = layout_guarded(other, settings.align, GPU_PAGE);
        uint64_t bytes = most(first.bytes, second.bytes) + i % 2 * GPU_PAGE;
        second = layout_stretched(second, bytes);
        struct layout wide = layout_for_neighbours(layout_stretched(first, bytes));

        assert_true(wide.front <= wide.offset && wide.offset + wide.size + wide.back <= bytes);
        assert_true(layout_covers(&wide, &second));
        for (uint64_t k = 0; k < second.front; k += 1 + k / 8)
            assert_true(is_canary(&wide, second.offset - 1 - k));
        for (uint64_t k = 0; k < second.back; k += 1 + k / 8)
            assert_true(is_canary(&wide, second.offset + second.size + k));
    }
}

TEST(canaries_do_not_cover_bytes_that_were_the_buffer)
{
    settings = (struct options){.guard = GUARD_END};
    struct layout old = layout_guarded(1000, 256, GPU_PAGE);
    struct layout longer = layout_guarded(1004, 256, GPU_PAGE);
    struct layout shorter = layout_guarded(996, 256, GPU_PAGE);
    struct layout moved = layout_guarded(1256, 256, GPU_PAGE);
    assert_true(layout_covers(&old, &old) && layout_covers(&old, &longer));
    assert_false(layout_covers(&old, &shorter) || layout_covers(&old, &moved));
}

TEST(size_classes_rise_and_waste_little)
{
    for (uint64_t bytes = 256, last = 0; bytes <= 4096 * GIB; last = bytes, bytes++) {
        bytes = size_class_round_up(bytes);
        assert_int_equal(size_class_round_up(bytes), bytes);
        assert_true(size_class_of(bytes) < SIZE_CLASSES);
        assert_true(!last || size_class_of(last) < size_class_of(bytes));
        assert_true(last < MIB || bytes - last <= last / 32);
    }
}

static uint64_t length_of(struct box box)
{
    return span_of_box(4096, box, ACCESS_READ, true).length;
}

TEST(a_span_ends_with_the_last_row)
{
    assert_int_equal(length_of((struct box){10, 1, 1, 512, 0}), 10);
    assert_int_equal(length_of((struct box){10, 3, 1, 512, 0}), 2 * 512 + 10);
    assert_int_equal(length_of((struct box){10, 3, 2, 512, 8}), (8 + 2) * 512 + 10);
    assert_int_equal(length_of((struct box){10, 3, 2, 0, 0}), 60);
    assert_int_equal(length_of((struct box){0, 3, 2, 512, 8}), 0);
    assert_int_equal(length_of((struct box){10, 0, 2, 512, 8}), 0);
    assert_int_equal(length_of((struct box){10, 3, 0, 512, 8}), 0);
}

TEST(a_span_too_long_for_64_bits_does_not_wrap)
{
    const uint64_t half = UINT64_C(1) << 63;
    assert_int_equal(length_of((struct box){1, 1, 3, 1, half}), UINT64_MAX);
    assert_int_equal(length_of((struct box){1, half + 1, 2, 1, half}), UINT64_MAX);
    assert_int_equal(length_of((struct box){1, 3, 1, half, 0}), UINT64_MAX);
    assert_int_equal(length_of((struct box){half, 2, 1, half, 0}), UINT64_MAX);
    assert_int_equal(length_of((struct box){1, 2, 1, half, 0}), half + 1);
}

static struct canary_mailbox mailbox;
static struct context context = {.mailbox = &mailbox};
static struct stream *streams;

static int clear_streams(__attribute__((unused)) void **unused)
{
    context.ended = false;
    streams = streams ? streams : calloc_or_die(FENCE_SET_SIZE + 1, sizeof *streams);
    for (uint32_t i = 0; i <= FENCE_SET_SIZE; i++) {
        streams[i] = (struct stream){.context = &context, .index = i};
        mailbox.markers[i] = 0;
    }
    return 0;
}

TEST(a_fence_passes_by_marker_by_wait_or_with_its_context)
{
    assert_true(fence_passed((struct fence){0}));
    struct fence fence = fence_next(&streams[0]);
    assert_false(fence_passed(fence));
    assert_true(fence_precedes(fence, &streams[0]));
    assert_false(fence_precedes(fence, &streams[1]) || fence_precedes(fence, NULL));
    mailbox.markers[1] = 9;
    assert_false(fence_passed(fence));
    mailbox.markers[0] = fence.marker;
    assert_true(fence_precedes(fence, NULL));

    stream_confirm(&streams[0], 5);
    stream_confirm(&streams[0], 3);
    assert_true(fence_passed((struct fence){&streams[0], 5}));
    assert_false(fence_passed((struct fence){&streams[0], 6}));
    context.ended = true;
    assert_true(fence_passed((struct fence){&streams[0], 6}));
}

TEST(a_fence_set_never_forgets_an_open_fence)
{
    struct fence_set set = {0};
    for (int i = 0; i < FENCE_SET_SIZE; i++)
        assert_true(fence_set_add(&set, (struct fence){&streams[i], 1}));
    struct fence extra = {&streams[FENCE_SET_SIZE], 1};
    assert_false(fence_set_add(&set, extra));
    assert_true(fence_set_add(&set, (struct fence){&streams[2], 2}));
    for (int i = 0; i < FENCE_SET_SIZE; i++)
        mailbox.markers[i] = 1;
    assert_true(fence_set_precedes(&set, &streams[2]));
    assert_false(fence_set_precedes(&set, NULL));

    assert_true(fence_set_add(&set, extra));
    assert_false(fence_set_precedes(&set, &streams[2]) || fence_set_precedes(&set, extra.stream));
    mailbox.markers[2] = 2;
    assert_true(fence_set_precedes(&set, extra.stream));
}

#define ARENA (2000 * ACCESS_UNIT_BYTES)
#define ELSEWHERE (64 * GIB)

static int start_bounds(__attribute__((unused)) void **unused)
{
    static const struct sim_thread thread;
    patches_set_thread(&thread, 0);
    bounds_start();
    bounds_set_arena(ARENA, 4 * ACCESS_UNIT_BYTES);
    return 0;
}

/* Whether the patch objects to a read of this byte. */
static bool forbidden(uint64_t address)
{
    gpuguard_global((uintptr_t)bounds_table->kernels + ACCESS_SEAL, 1, address, 1, 0, NULL);
    bool objects = false;
    for (size_t i = 0; i < ACCESS_SITES; i++) {
        struct access_site *site = &bounds_table->sites[i];
        objects |= site->ready;
        site->key = site->ready = 0;
    }
    return objects;
}

TEST(poison_is_exact_to_the_byte)
{
    static bool expected[5 * ACCESS_PAGE_BYTES];
    uint64_t seed = 2;
    for (int i = 0; i < 300; i++) {
        uint64_t begin = random_below(&seed, sizeof expected);
        uint64_t size = random_below(&seed, least(sizeof expected - begin, 2 << i % 14));
        bool poisoned = random_below(&seed, 2);
        bounds_poison(ELSEWHERE + begin, size, poisoned);
        memset(expected + begin, poisoned, size);
        for (uint64_t at = 0; at < sizeof expected; at++)
            assert_true(forbidden(ELSEWHERE + at) == expected[at]);
    }
    bounds_poison(ELSEWHERE, sizeof expected, false);
}

TEST(a_full_bucket_allows_until_a_page_is_clean_again)
{
    uint64_t rivals[ACCESS_WAYS + 1], first = 2 * ELSEWHERE / ACCESS_PAGE_BYTES;
    for (uint64_t page = first, count = 0; count < LENGTH(rivals); page++) {
        if (ACCESS_FIRST_WAY(page) == ACCESS_FIRST_WAY(first))
            rivals[count++] = page * ACCESS_PAGE_BYTES;
    }
    for (size_t i = 0; i < LENGTH(rivals); i++)
        bounds_poison(rivals[i], 8, true);
    for (size_t i = 0; i < LENGTH(rivals); i++)
        assert_int_equal(forbidden(rivals[i]), i < ACCESS_WAYS);
    bounds_poison(rivals[3], 8, false);
    bounds_poison(rivals[ACCESS_WAYS] + 8, 1, true);
    assert_true(forbidden(rivals[ACCESS_WAYS] + 8));
    assert_false(forbidden(rivals[ACCESS_WAYS]) || forbidden(rivals[3] + 8));
}

static void occupy_and_probe(enum block_kind kind, struct layout layout, const struct slot *slot)
{
    block_set_bounds(&(struct block){.kind = kind, .layout = layout}, slot);
    uint64_t begin = slot->base + layout.offset, end = begin + layout.size + settings.slack;
    for (uint64_t at = begin - layout.front; at < end + 32; at++)
        assert_int_equal(forbidden(at), at < begin || at >= end);
}

TEST(a_buffer_and_its_slack_are_all_that_is_allowed)
{
    settings = (struct options){.slack = 16};
    struct slot view = {.start = ARENA, .span = 2 * ACCESS_UNIT_BYTES, .base = ARENA + 512 * MIB};
    occupy_and_probe(BLOCK_GUARDED, layout_guarded(2 * MIB + 5, 256, GPU_PAGE), &view);

    struct slot chunk = {.start = ARENA + 2 * ACCESS_UNIT_BYTES, .span = ACCESS_UNIT_BYTES};
    struct slot cell = {.base = chunk.start + 256 * MIB, .bytes = 2048};
    bounds_allow(chunk.start, chunk.span, cell.base, cell.base + GPU_PAGE);
    occupy_and_probe(BLOCK_PACKED, layout_packed(800, 256), &cell);
    occupy_and_probe(BLOCK_PACKED, layout_packed(1700, 256), &cell);
    block_unpoison(&(struct block){.kind = BLOCK_PACKED}, &cell);
    for (uint64_t at = 0; at < cell.bytes; at++)
        assert_false(forbidden(cell.base + at));
}

static bool selected(const char *kernel, const char *skip, const char *name)
{
    settings = (struct options){.kernel = kernel, .skip_kernel = skip};
    return kernel_name_selected(name);
}

TEST(a_glob_fits_any_spelling_of_a_kernel)
{
    const char *scale = "_ZN3ops5scaleIfEEvPT_i"; /* void ops::scale<float>(float*, int) */
    const char *fitting[] = {"scale",    "ops::scale",     "sc?le",
                             "_ZN3ops*", "*scale<float>*", "other|scale"};
    const char *others[] = {"scal", "ops", "float", "Scale", "other|", "scale<int>*"};
    for (size_t i = 0; i < LENGTH(fitting); i++) {
        assert_true(selected(fitting[i], NULL, scale) && !selected(NULL, fitting[i], scale));
        assert_true(!selected(others[i], NULL, scale) && selected(NULL, others[i], scale));
    }
    assert_true(selected(NULL, NULL, scale));
    assert_false(selected("ops::*", "scale", scale));
    assert_true(selected("fill", NULL, "_ZN12_GLOBAL__N_14fillEPi"));
    assert_true(selected("triton_*", NULL, "triton_poi_0"));
    assert_true(selected("_Z*", NULL, "_Zbroken"));
    assert_false(selected("fill", NULL, ""));
}

/* Whether the float is below 2 to the power of -14, the least normal fp16. */
static bool is_tiny(uint64_t bits, int width, int mantissa_bits)
{
    int exponent_bits = width - 1 - mantissa_bits, bias = (1 << (exponent_bits - 1)) - 1;
    return (int)(bits >> mantissa_bits & ((1 << exponent_bits) - 1)) - bias < -14;
}

static int by_value(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

TEST(every_canary_is_a_different_tiny_number)
{
    static uint64_t words[CANARY_PATTERNS];
    assert_int_equal(((struct canary_task){.pattern = CANARY_PATTERNS - 1}).pattern,
                     CANARY_PATTERNS - 1);
    for (uint32_t pattern = 0; pattern < CANARY_PATTERNS; pattern++) {
        uint64_t word = words[pattern] = canary_word(pattern);
        bool good = is_tiny(word, 64, 52) && is_tiny(word, 32, 23) && is_tiny(word >> 32, 32, 23) &&
                    (uint32_t)word != word >> 32;
        for (int shift = 0; shift < 64; shift += 16) {
            uint16_t half = (uint16_t)(word >> shift);
            good &= is_tiny(half, 16, 10) && is_tiny(half, 16, 7) && (half & 0xff) > 0x80 &&
                    (half & 0xff) < 0xfc; /* no NaN or infinity of any fp8 */
        }
        assert_true(good);
    }
    qsort(words, CANARY_PATTERNS, sizeof *words, by_value);
    for (size_t i = 1; i < CANARY_PATTERNS; i++)
        assert_true(words[i - 1] != words[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_ends_as_near_the_guard_as_its_alignment_allows),
        cmocka_unit_test(a_front_guard_leaves_the_canary_behind),
        cmocka_unit_test(every_layout_holds_its_buffer_and_canaries),
        cmocka_unit_test(the_canaries_for_neighbours_cover_them_and_stay_in_the_block),
        cmocka_unit_test(canaries_do_not_cover_bytes_that_were_the_buffer),
        cmocka_unit_test(size_classes_rise_and_waste_little),
        cmocka_unit_test(every_canary_is_a_different_tiny_number),
        cmocka_unit_test(a_span_ends_with_the_last_row),
        cmocka_unit_test(a_span_too_long_for_64_bits_does_not_wrap),
        cmocka_unit_test_setup(a_fence_passes_by_marker_by_wait_or_with_its_context, clear_streams),
        cmocka_unit_test_setup(a_fence_set_never_forgets_an_open_fence, clear_streams),
        cmocka_unit_test(poison_is_exact_to_the_byte),
        cmocka_unit_test(a_full_bucket_allows_until_a_page_is_clean_again),
        cmocka_unit_test(a_buffer_and_its_slack_are_all_that_is_allowed),
        cmocka_unit_test(a_glob_fits_any_spelling_of_a_kernel),
    };
    return cmocka_run_group_tests(tests, start_bounds, NULL);
}
