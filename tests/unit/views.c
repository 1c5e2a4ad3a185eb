/* The bytes of a view, against a list of its elements. */
#include "heap_testing.h"

#include "base/hash.h"
#include "model/views.h"

#include <string.h>

enum { START = 1 << 20, SPACE = 1 << 14 };

static struct record_view view_of(uint32_t item_size, uint32_t rank, const uint64_t axes[][2])
{
    struct record_view view = {.address = START, .item_size = item_size, .rank = rank};
    for (uint32_t i = 0; i < rank; i++)
        view.shape[i] = axes[i][0], view.strides[i] = axes[i][1];
    return view;
}

static void mark(const struct record_view *view, uint32_t axis, uint64_t element, bool *marks)
{
    if (axis == view->rank)
        marks[element] = true;
    for (uint64_t i = 0; axis < view->rank && i < view->shape[axis]; i++)
        mark(view, axis + 1, element + i * view->strides[axis], marks);
}

/* Returns how many other elements its bounds let through. */
static unsigned surplus(const struct record_view *view)
{
    static bool marks[SPACE];
    struct view_bounds bounds = views_bounds(view);
    unsigned count = view_holds(&bounds, START - view->item_size, view->item_size);
    mark(view, 0, 0, memset(marks, 0, sizeof marks));
    for (uint64_t i = 0; i < SPACE; i++) {
        bool holds = view_holds(&bounds, START + i * view->item_size, view->item_size);
        assert_true(holds || !marks[i]);
        count += holds && !marks[i];
    }
    return count;
}

static uint64_t draw(uint64_t below)
{
    static uint64_t draws;
    return (hash_mix(1, ++draws) >> 32) % below;
}

TEST(any_strides_keep_their_elements)
{
    for (int round = 0; round < 1000; round++) {
        uint64_t axes[4][2];
        for (int i = 0; i < 4; i++)
            axes[i][0] = 1 + draw(5), axes[i][1] = draw(UINT64_C(1) << draw(9));
        struct record_view view = view_of(1 << draw(4), 1 + draw(4), axes);
        surplus(&view);
    }
}

TEST(a_slice_of_three_axes_is_exact_in_any_order)
{
    for (int round = 0; round < 1000; round++) {
        uint64_t axes[3][2], stride = 1;
        for (uint64_t i = 0, turn = draw(3); i < 3; i++) {
            uint64_t length = 1 + draw(8);
            axes[(i + turn) % 3][0] = 1 + draw(length), axes[(i + turn) % 3][1] = stride;
            stride *= length;
        }
        struct record_view view = view_of(1 << draw(4), 3, axes);
        assert_int_equal(surplus(&view), 0);
    }
}

TEST(a_wide_access_may_cross_rows_that_touch_but_no_gap)
{
    struct record_view view = view_of(2, 3, (const uint64_t[][2]){{4, 100}, {3, 2}, {2, 1}});
    struct view_bounds bounds = views_bounds(&view);
    assert_true(view_holds(&bounds, START + 200, 12));
    assert_false(view_holds(&bounds, START + 208, 8));
}

TEST(a_view_of_4_gib_has_only_its_ends)
{
    struct record_view view = view_of(2, 2, (const uint64_t[][2]){{3, GIB}, {8, 1}});
    struct view_bounds bounds = views_bounds(&view);
    assert_true(view_holds(&bounds, START + 4 * GIB + 14, 2));
    assert_false(view_holds(&bounds, START + 4 * GIB + 16, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_strides_keep_their_elements),
        cmocka_unit_test(a_slice_of_three_axes_is_exact_in_any_order),
        cmocka_unit_test(a_wide_access_may_cross_rows_that_touch_but_no_gap),
        cmocka_unit_test(a_view_of_4_gib_has_only_its_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
