/* Telling stacks apart, with and without unwinding them; and the memory that they are kept in. */
#include "heap_testing.h"

#include "base/platform.h"
#include "base/slab.h"
#include "stacks/stack_shape.h"
#include "stacks/stacks.h"

#include <execinfo.h>
#include <string.h>
#include <ucontext.h>

enum { DEPTH = 4 };

#define OWN_FRAME __attribute__((noinline))

static uint32_t found;
static volatile int route; /* keeps the compiler from merging the two callers */

static OWN_FRAME void capture(void)
{
    found = stacks_capture_launch(&found);
}

/* The two have frames of one size, so what they call runs at the same address of the stack. */
static OWN_FRAME void from_left(void (*callee)(void))
{
    callee();
    route = 1;
}

static OWN_FRAME void from_right(void (*callee)(void))
{
    callee();
    route = 2;
}

static void (*volatile callers[])(void (*)(void)) = {from_left, from_right};

static void expect_callers_apart(void)
{
    static const volatile int order[] = {0, 1, 0, 0, 1, 1, 0, 1};
    static volatile size_t count = LENGTH(order);
    uint32_t ids[2] = {0};
    for (size_t i = 0; i < count; i++) {
        callers[order[i]](capture);
        if (!ids[order[i]])
            ids[order[i]] = found;
        assert_int_equal(found, ids[order[i]]);
    }
    assert_true(ids[0] && ids[1] && ids[0] != ids[1]);
}

TEST(two_callers_at_one_depth_have_a_stack_each)
{
    expect_callers_apart();
}

TEST(so_they_have_in_a_coroutine)
{
    static char memory[1 << 18];
    ucontext_t home, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = memory, .ss_size = sizeof memory};
    coroutine.uc_link = &home;
    makecontext(&coroutine, expect_callers_apart, 0);
    assert_int_equal(swapcontext(&home, &coroutine), 0);
}

static void *addresses[DEPTH];
static uint32_t places[DEPTH];
static bool fits;

static OWN_FRAME bool stack_shape_matches(void)
{
    void *const *base = __builtin_dwarf_cfa();
    if (!addresses[0]) {
        void *frames[2 * DEPTH], **outer = frames;
        backtrace(frames, 2 * DEPTH);
        while (*outer != __builtin_return_address(0))
            outer++;
        memcpy(addresses, outer + 1, sizeof addresses);
        stack_shape_take(places, addresses, DEPTH, base);
    }
    bool matches = stack_shape_fits(places, addresses, DEPTH, base);
    route = 0;
    return matches;
}

static OWN_FRAME void try_stack_shape(void)
{
    fits = stack_shape_matches();
}

static void *try_each_caller(void *results)
{
    static volatile int count = 4;
    for (int i = 0; i < count; i++) {
        callers[i % 2](try_stack_shape);
        ((char *)results)[i] = fits ? 'y' : 'n';
    }
    return NULL;
}

TEST(a_stack_shape_fits_its_own_stack_only)
{
    char results[5] = "";
    pthread_attr_t attributes;
    pthread_t thread;
    /* With 64 KiB pages, qemu-user does not say where the main thread's stack is. */
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_destroy(&attributes);
        try_each_caller(results);
    } else {
        assert_int_equal(pthread_create(&thread, NULL, try_each_caller, results), 0);
        pthread_join(thread, NULL);
    }
    assert_string_equal(results, "ynyn");
}

TEST(a_stack_shape_reads_nothing_outside_the_stack)
{
    void *nowhere[] = {&found, &fits};
    uint32_t lost[2];
    stack_shape_take(lost, nowhere, 2, NULL);
    assert_false(stack_shape_fits(lost, nowhere, 2, NULL));
    assert_false(stack_shape_fits(lost, nowhere, 2, __builtin_frame_address(0)));
}

TEST(slabs_are_zeroed_aligned_apart_and_reused)
{
    enum { COUNT = 8192 }; /* more than a huge page */
    static unsigned char *taken[COUNT];
    static const unsigned char zeros[SLAB_LARGEST];
    for (size_t i = 0; i < COUNT; i++) {
        size_t size = 8 + i % (SLAB_LARGEST - 7);
        taken[i] = slab_take(size);
        assert_int_equal((uintptr_t)taken[i] % SLAB_LINE, 0);
        assert_memory_equal(taken[i], zeros, size);
        memset(taken[i], (int)(i % 255 + 1), size);
    }
    for (size_t i = 0; i < COUNT; i++) {
        size_t size = 8 + i % (SLAB_LARGEST - 7);
        assert_true(taken[i][0] == i % 255 + 1 && taken[i][size - 1] == i % 255 + 1);
        slab_give(taken[i], size);
        assert_ptr_equal(slab_take(size), taken[i]);
        assert_memory_equal(taken[i], zeros, size);
    }
}

int main(void)
{
    stacks_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_callers_at_one_depth_have_a_stack_each),
        cmocka_unit_test(so_they_have_in_a_coroutine),
        cmocka_unit_test(a_stack_shape_fits_its_own_stack_only),
        cmocka_unit_test(a_stack_shape_reads_nothing_outside_the_stack),
        cmocka_unit_test(slabs_are_zeroed_aligned_apart_and_reused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
