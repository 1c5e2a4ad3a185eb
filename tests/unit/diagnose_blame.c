/* Which launch and which buffer get the blame when several could. */
#include "diagnose/signature.h"
#include "diagnose_scene.h"

#define A (FIRST_END - MIB)
#define B (A + 520 * MIB)
#define C (B + 520 * MIB)

static void start(uint64_t address, enum incident_access access)
{
    scene_fault(address, access);
    scene_buffer(A, MIB);
    scene_buffer(B, 2 * MIB);
    scene_buffer(C, 3 * MIB);
}

TEST(a_far_address_in_a_strangers_gap_belongs_to_the_argument)
{
    start(B + 100 * MIB, ACCESS_READ);
    scene_launch("kernel", 5, A, 0);
    EXPECT_KIND("out-of-bounds");
    EXPECT("allocation.size", "1048576");
    EXPECT("allocation.argument", "1");
    EXPECT("allocation.inferred", "true");
    EXPECT_PART("notes", "Inferred");
}

TEST(a_near_address_belongs_to_its_buffer_even_if_that_is_no_argument)
{
    start(B + 2 * MIB, ACCESS_READ);
    scene_launch("kernel", 5, A, 0);
    EXPECT_KIND("out-of-bounds");
    EXPECT("allocation.size", "2097152");
    EXPECT("allocation.argument", "null");
    EXPECT("allocation.inferred", "false");
}

TEST(types_and_direction_choose_among_arguments)
{
    start(C + 100 * MIB, ACCESS_READ);
    scene_launch("_Z6gatherPKfPKiPf", A, B, C);
    scene_diagnose();
    EXPECT("allocation.argument", "0");

    start(A + 100 * MIB, ACCESS_WRITE);
    scene_launch("_Z7scatterPKfPKiPf", A, B, C);
    scene_diagnose();
    EXPECT("allocation.argument", "2");
}

TEST(an_overrun_is_likelier_than_an_underrun)
{
    start(B - 100 * MIB, ACCESS_WRITE);
    scene_launch("kernel", B, A, 0);
    scene_diagnose();
    EXPECT("allocation.argument", "1");
}

TEST(the_buffer_of_the_time_owns_a_reused_address)
{
    scene_fault(FIRST_END, ACCESS_READ);
    scene_launch("kernel", FIRST_END - 256, 0, 0);
    for (uint64_t i = 0; i < 3; i++) {
        struct record_allocation *buffer = scene_buffer(FIRST_END - 256, 100 + i);
        buffer->born = 6 * i;
        buffer->died = 6 * i + 5;
        buffer->state = i < 2 ? ALLOCATION_FREED : ALLOCATION_LIVE;
    }
    EXPECT_KIND("out-of-bounds");
    EXPECT("allocation.size", "101");
}

/* A use of buffer B by a kernel whose first parameter is const and whose second is not. */
static void add_use(uint32_t launch, uint64_t parameters)
{
    struct record_use use = {
        .allocation = 2, .parameters = parameters, .launch = launch, .kind = USE_PASSED};
    scene_item(&scene.extra, RECORD_USE, &use, sizeof use, TEXTS("cuLaunchKernel\0_Z4copyPKiPi"));
}

TEST(the_last_use_is_the_guilty_launchs_and_not_through_a_const_pointer)
{
    start(FIRST_END, ACCESS_READ);
    scene_launch("bystander", B, 0, 0);
    scene_launch("gather", A, B, 0);
    add_use(0, 2);
    add_use(1, 1);
    scene_diagnose();
    EXPECT("arguments.1.last_use", "null");
    EXPECT("arguments.1.unwritten", "null");

    add_use(1, 3);
    scene_diagnose();
    EXPECT("arguments.0.last_use", "null");
    EXPECT("arguments.1.last_use.kernel", "copy(int const*, int*)");
    EXPECT("arguments.1.last_use.wrote", "null");
    EXPECT("arguments.1.last_use.ordered", "null");

    scene_launch("gather", A, B, 0);
    scene_diagnose();
    EXPECT("arguments.1.last_use", "null");
}

TEST(only_a_sole_candidate_is_blamed)
{
    start(FIRST_END, ACCESS_READ);
    scene_launch("innocent", B, 0, 0);
    scene_launch("first", A, 0, 0);
    scene_diagnose();
    EXPECT("kernel.name", "first");
    EXPECT("candidates", "[]");
    EXPECT_PART("notes", "Inferred: of 2 possible launches");

    scene_launch("second", C, A + 16, 0);
    EXPECT_KIND("out-of-bounds");
    EXPECT("kernel", "null");
    EXPECT("candidates.0.name", "first");
    EXPECT("candidates.1.name", "second");
    EXPECT("candidates.1.stack", "[]");
    EXPECT("candidates.2", "absent");
}

TEST(a_far_address_narrows_nothing)
{
    start(B + 100 * MIB, ACCESS_READ);
    scene_launch("first", A, 0, 0);
    scene_launch("second", B, 0, 0);
    scene_diagnose();
    EXPECT("kernel", "null");
}

TEST(launches_from_one_place_count_as_one)
{
    start(FIRST_END, ACCESS_READ);
    scene_launch("step", A, 0, 0);
    struct scene_launch *second = scene_launch("step", A, 0, 0);
    scene_diagnose();
    EXPECT("kernel.name", "step");
    EXPECT("kernel.launch", "null");

    second->raw.stack = 2;
    scene_diagnose();
    EXPECT("kernel", "null");
    second->raw.stack = 0;
    second->raw.node = 2;
    scene_diagnose();
    EXPECT("kernel", "null");
}

TEST(the_launch_after_the_free_is_the_one_that_used_it)
{
    start(A, ACCESS_READ);
    scene.buffers[0].state = ALLOCATION_FREED;
    scene.buffers[0].died = 10;
    scene_launch("before", A, 0, 0);
    scene_launch("after", A, 0, 0);
    EXPECT_KIND("use-after-free");
    EXPECT("kernel.name", "after");
}

TEST(a_lost_history_makes_a_bystander_only_a_candidate)
{
    start(FIRST_END, ACCESS_READ);
    scene_launch("bystander", B, 0, 0);
    scene_diagnose();
    EXPECT("kernel.name", "bystander");

    scene.incident.flags |= INCIDENT_LAUNCHES_MISSING;
    scene_diagnose();
    EXPECT("kernel", "null");
    EXPECT("candidates.0.name", "bystander");
}

TEST(long_lists_are_cut)
{
    start(FIRST_END, ACCESS_READ);
    for (uint32_t i = 0; i < SCENE_LIMIT; i++)
        scene_launch("step", A, 0, 0)->raw.stack = i;
    scene_diagnose();
    EXPECT("candidates.31.launch", "41");
    EXPECT("candidates.32", "absent");
    EXPECT_PART("notes", "32 of 40");
}

TEST(parameter_types_come_from_the_name)
{
    /* k<int, char>(pair<int, int>, unsigned short const*, void (*)(int, int), double2*, thing*) */
    const char *name = "_Z1kIicEv4pairIiiEPKtPFviiEP7double2P5thing";
    static const uint32_t sizes[] = {0, 2, 0, 16, 0, 0};
    for (uint32_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(signature_pointee(name, i).size, sizes[i]);
        assert_int_equal(signature_pointee(name, i).is_const, i == 1);
    }
    assert_int_equal(signature_pointee("plain)", 0).size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_far_address_in_a_strangers_gap_belongs_to_the_argument),
        cmocka_unit_test(a_near_address_belongs_to_its_buffer_even_if_that_is_no_argument),
        cmocka_unit_test(types_and_direction_choose_among_arguments),
        cmocka_unit_test(an_overrun_is_likelier_than_an_underrun),
        cmocka_unit_test(the_buffer_of_the_time_owns_a_reused_address),
        cmocka_unit_test(the_last_use_is_the_guilty_launchs_and_not_through_a_const_pointer),
        cmocka_unit_test(only_a_sole_candidate_is_blamed),
        cmocka_unit_test(a_far_address_narrows_nothing),
        cmocka_unit_test(launches_from_one_place_count_as_one),
        cmocka_unit_test(the_launch_after_the_free_is_the_one_that_used_it),
        cmocka_unit_test(a_lost_history_makes_a_bystander_only_a_candidate),
        cmocka_unit_test(long_lists_are_cut),
        cmocka_unit_test(parameter_types_come_from_the_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
