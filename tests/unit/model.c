/* What the library knows of a program: the operation log, the order of its streams, and the structs
 * that go when its modules and contexts do. */
#include "heap_world.h"

#include "model/log.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static struct operation latest(void)
{
    struct operation operation = INSIDE(*log_before(UINT64_MAX));
    return operation;
}

static struct order_point work_in(CUstream stream)
{
    world_launch(KERNEL_LINGER, stream, 0, 0, 0);
    struct operation launch = latest();
    return (struct order_point){launch.fence.stream, launch.serial};
}

/* Whether the point comes before work that is queued in the stream now. */
static bool precedes(struct order_point point, CUstream stream)
{
    const struct stream *later = work_in(stream).stream;
    bool ordered = INSIDE(order_precedes(point, later));
    return ordered;
}

static CUstream new_stream(unsigned flags)
{
    CUstream stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

static CUevent recorded_in(CUstream stream)
{
    CUevent event;
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, stream));
    return event;
}

#define A world.streams[0]
#define B world.streams[1]

TEST(the_log_has_every_kind_of_operation_in_order)
{
    CUdeviceptr buffer;
    OK(cuMemAllocAsync(&buffer, 1000, A));
    OK(cuMemsetD8Async(buffer + 8, 0, 16, A));
    world_launch(KERNEL_POKE, A, buffer, 0, 0);
    CUevent event = recorded_in(A);
    OK(cuStreamWaitEvent(B, event, 0));
    OK(cuMemcpyDtoDAsync_v2(buffer + 500, buffer, 100, B));
    OK(cuMemFreeAsync(buffer, B));

    static const enum operation_kind kinds[] = {OPERATION_MEMSET, OPERATION_LAUNCH,
                                                OPERATION_EVENT_RECORD, OPERATION_EVENT_WAIT,
                                                OPERATION_COPY};
    struct operation log[LENGTH(kinds)];
    state_hold(true);
    const struct allocation *allocation = heap_find(buffer);
    for (uint64_t i = LENGTH(kinds), serial = UINT64_MAX; i-- > 0; serial = log[i].serial)
        log[i] = *log_before(serial);
    uint64_t freed_at = order_latest(log[4].fence.stream)->point.serial;
    state_hold(false);
    assert_int_equal(freed_at, log[4].serial + 1); /* it has a place, and no entry */
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        assert_int_equal(log[i].kind, kinds[i]);
        assert_int_equal(log[i].serial, allocation->serial + 1 + i);
        assert_ptr_equal(log[i].fence.stream->key.cu_stream, i < 3 ? A : B);
        assert_int_equal(operation_mentions(&log[i], allocation), i != 2 && i != 3);
    }
    assert_true(log[0].sides[1].address == buffer + 8 && log[0].sides[1].length == 16);
    assert_true(log[4].sides[0].address == buffer && log[4].sides[1].address == buffer + 500);
    assert_true(log[2].event == event && log[3].event == event);
}

static __typeof__(cuStreamQuery) *real_query;

/* As another thread may, while the answer is on its way. */
static CUresult query_and_then_wait(CUstream stream)
{
    CUresult result = real_query(stream);
    OK(cuStreamWaitEvent(stream, recorded_in(A), 0));
    return result;
}

TEST(a_stream_is_not_idle_if_a_wait_was_queued_during_the_query)
{
    struct stream *stream = INSIDE(stream_get(B, false));
    OK(cuCtxSynchronize());
    struct fence idle = INSIDE(stream_end_if_idle(stream));
    real_query = driver.cuStreamQuery;
    driver.cuStreamQuery = query_and_then_wait;
    struct fence waiting = INSIDE(stream_end_if_idle(stream));
    driver.cuStreamQuery = real_query;
    assert_ptr_equal(idle.stream, stream);
    assert_null(waiting.stream);
}

TEST(a_launch_keeps_its_own_copy_of_its_attributes)
{
    uint64_t zero = 0;
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_PRIORITY, .value.priority = -1};
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, A, &attribute, 1};
    OK(cuLaunchKernelEx(&config, world.kernels[KERNEL_LINGER], (void *[]){&zero, &zero, &zero},
                        NULL));
    memset(&attribute, 0, sizeof attribute);
    struct operation launch = latest();
    assert_int_equal(launch.attribute_count, 1);
    assert_int_equal(launch.attributes[0].id, CU_LAUNCH_ATTRIBUTE_PRIORITY);
    assert_int_equal(launch.attributes[0].value.priority, -1);
}

TEST(other_operations_push_no_launch_out_of_the_log)
{
    work_in(A);
    uint64_t id = latest().id;
    CUevent event = recorded_in(A);
    for (int i = 0; i < LOG_LENGTH; i++)
        OK(cuEventRecord(event, A));
    bool kept = INSIDE(log_launch(id) != NULL);
    assert_true(kept);
}

/* A copy of the arguments takes far more room than a launch's place in the log. */
TEST(the_log_is_complete_only_as_far_back_as_it_has_the_arguments)
{
    static unsigned char arguments[4096];
    const struct stream *stream = work_in(A).stream;
    state_hold(true);
    uint64_t first = state.clock + 1;
    for (int i = 0; i < 2000; i++) {
        log_add(&(struct operation){.arguments = arguments, .argument_bytes = sizeof arguments},
                (struct stream *)stream);
        log_void_launch(state.clock);
    }
    uint64_t oldest = log_oldest_complete(), right = 0, lost = 0;
    for (uint64_t id = first; id <= state.clock; id++) {
        const struct operation *launch = log_launch(id);
        right += (launch->serial >= oldest) == (launch->argument_bytes != 0);
        lost += launch->serial < oldest;
    }
    state_hold(false);
    assert_int_equal(right, 2000);
    assert_in_range(lost, 1, 1999);
}

/* This is sync mode, so every launch has finished when it returns. */
TEST(gpuguards_own_waits_order_nothing)
{
    struct order_point point = work_in(A);
    assert_false(precedes(point, B));
    assert_true(precedes(point, A));
}

TEST(an_event_orders_only_what_came_before_its_record)
{
    struct order_point before = work_in(A);
    CUevent event = recorded_in(A);
    struct order_point after = work_in(A);
    OK(cuStreamWaitEvent(B, event, 0));
    assert_true(precedes(before, B));
    assert_false(precedes(after, B));
}

TEST(order_passes_through_a_third_stream_and_through_the_host)
{
    CUstream middle = new_stream(CU_STREAM_NON_BLOCKING);
    struct order_point point = work_in(A);
    OK(cuStreamWaitEvent(middle, recorded_in(A), 0));
    OK(cuStreamWaitEvent(B, recorded_in(middle), 0));
    assert_true(precedes(point, B));

    point = work_in(A);
    OK(cuStreamWaitEvent(middle, recorded_in(A), 0));
    assert_false(precedes(point, B));
    OK(cuStreamSynchronize(middle));
    assert_true(precedes(point, B));
}

TEST(a_wait_or_a_successful_query_orders_later_work)
{
    for (int how = 0; how < 4; how++) {
        struct order_point point = work_in(A);
        CUevent event = recorded_in(A);
        while (how == 0   ? cuEventSynchronize(event)
               : how == 1 ? cuEventQuery(event)
               : how == 2 ? cuStreamQuery(A)
                          : cuCtxSynchronize())
            continue;
        assert_true(precedes(point, B));
    }
}

TEST(the_legacy_stream_joins_only_blocking_streams)
{
    CUstream blocking = new_stream(CU_STREAM_DEFAULT), other = new_stream(CU_STREAM_DEFAULT);
    struct order_point point = work_in(blocking), apart = work_in(A);
    assert_false(precedes(point, other));
    assert_true(precedes(point, CU_STREAM_LEGACY));
    assert_true(precedes(point, other) && precedes(point, CU_STREAM_PER_THREAD));
    assert_false(precedes(apart, CU_STREAM_LEGACY) || precedes(point, B));
}

TEST(a_blocking_copy_orders_the_host_only_if_it_is_to_the_host)
{
    CUdeviceptr buffer;
    char byte;
    OK(cuMemAlloc_v2(&buffer, 64));
    struct order_point point = work_in(CU_STREAM_LEGACY);
    OK(cuMemcpyDtoD_v2(buffer + 32, buffer, 1));
    assert_false(precedes(point, B));
    OK(cuMemcpyDtoH_v2(&byte, buffer, 1));
    assert_true(precedes(point, B));
}

TEST(a_captured_record_does_not_move_the_event)
{
    CUgraph graph;
    CUevent event = recorded_in(A);
    uint64_t serial = latest().serial;
    OK(cuStreamBeginCapture_v2(A, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cuEventRecord(event, A));
    OK(cuStreamEndCapture(A, &graph));
    assert_int_equal(latest().serial, serial);
}

static size_t kernel_count(void)
{
    size_t count = INSIDE(kernels_collect());
    return count;
}

TEST(the_kernels_of_unloaded_modules_go_once_they_have_left_the_log)
{
    for (int i = 0; i < 200; i++) {
        char name[32];
        snprintf(name, sizeof name, "generated_%d", i);
        world_run_module(name);
    }
    assert_in_range(kernel_count(), 200, 200 + KERNEL_COUNT);
    assert_string_equal(latest().kernel->name, "generated_199");
    settings.mode = MODE_FAST;
    for (int i = 0; i < LOG_LENGTH; i++)
        world_launch(KERNEL_LINGER, A, 0, 0, 0);
    OK(cuCtxSynchronize());
    settings.mode = MODE_SYNC;
    assert_in_range(kernel_count(), 1, 32 + KERNEL_COUNT); /* a thread remembers its last 32 */
}

static void reset_and_overrun(void)
{
    world_reset();
    CUdeviceptr buffer;
    OK(cuMemAlloc_v2(&buffer, 100));
    world_launch(KERNEL_POKE, A, buffer, 99, 0);
    assert_int_equal(world_incident_count(), 0);
    world_launch(KERNEL_POKE, A, buffer, 100, 0);
    assert_int_equal(world_incident_count(), 1);
}

TEST(a_new_context_takes_over_the_struct_of_an_ended_one)
{
    for (int i = 0; i < 20; i++)
        reset_and_overrun();
    assert_null(contexts->next);
    assert_in_range(contexts->stream_count, 1, 8);
}

/* As after mlockall: the kernel then refuses to drop the mailbox's pages. */
TEST(a_new_context_does_not_repeat_old_reports_from_locked_memory)
{
    struct canary_mailbox *mailbox = INSIDE(context_current())->mailbox;
    assert_int_equal(mlock(mailbox->damages, sizeof *mailbox->damages), 0);
    for (int i = 0; i < 3; i++)
        reset_and_overrun();
    assert_int_equal(munlock(mailbox->damages, sizeof *mailbox->damages), 0);
}

int main(__attribute__((unused)) int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_log_has_every_kind_of_operation_in_order),
        cmocka_unit_test(a_stream_is_not_idle_if_a_wait_was_queued_during_the_query),
        cmocka_unit_test(a_launch_keeps_its_own_copy_of_its_attributes),
        cmocka_unit_test(other_operations_push_no_launch_out_of_the_log),
        cmocka_unit_test(the_log_is_complete_only_as_far_back_as_it_has_the_arguments),
        cmocka_unit_test(gpuguards_own_waits_order_nothing),
        cmocka_unit_test(an_event_orders_only_what_came_before_its_record),
        cmocka_unit_test(order_passes_through_a_third_stream_and_through_the_host),
        cmocka_unit_test(a_wait_or_a_successful_query_orders_later_work),
        cmocka_unit_test(the_legacy_stream_joins_only_blocking_streams),
        cmocka_unit_test(a_blocking_copy_orders_the_host_only_if_it_is_to_the_host),
        cmocka_unit_test(a_captured_record_does_not_move_the_event),
        cmocka_unit_test(the_kernels_of_unloaded_modules_go_once_they_have_left_the_log),
        cmocka_unit_test(a_new_context_takes_over_the_struct_of_an_ended_one),
        cmocka_unit_test(a_new_context_does_not_repeat_old_reports_from_locked_memory),
    };
    world_start(arguments + 1);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    world_stop();
    return failed;
}
