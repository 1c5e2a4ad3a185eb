/* Orders of calls that the model's random programs do not reach. Each needs a process of its own:
 *
 *     heap_cases TEST [NAME=VALUE...] */
#include "evidence/damage.h"
#include "heap/canaries.h"
#include "heap/nested.h"
#include "heap/private/block.h"
#include "heap/red_zone.h"
#include "heap_world.h"

void gpuguard_v1_declare(const void *buffer, size_t size, size_t red_zone, void *cu_stream);
void gpuguard_v1_release(const void *buffer, void *cu_stream);

/* From now on a stream-ordered free queues no marker. */
static void use_up_prompt_unmaps(void)
{
    for (int i = 0; i < 1200; i++) {
        CUdeviceptr buffer;
        OK(cuMemAllocAsync(&buffer, 64, world.streams[0]));
        OK(cuMemFreeAsync(buffer, world.streams[0]));
    }
    OK(cuCtxSynchronize());
}

TEST(small_buffers_are_packed_when_addresses_run_out)
{
    for (int i = 0; i < 100; i++) {
        CUdeviceptr buffer;
        OK(cuMemAlloc_v2(&buffer, 1000));
        assert_int_not_equal(world_look_up(buffer).protection, PROTECTION_NONE);
    }
}

TEST(peer_access_outlives_another_context)
{
    CUcontext peer, extra;
    CUdeviceptr buffer;
    OK(cuDevicePrimaryCtxRetain(&peer, 1));
    OK(cuCtxSetCurrent(peer));
    OK(cuCtxEnablePeerAccess(world.context, 0));
    OK(cuCtxCreate_v4(&extra, NULL, 0, 0));
    OK(cuMemAlloc_v2(&buffer, 64));
    OK(cuCtxDestroy_v2(extra));
    OK(cuCtxSetCurrent(world.context));
    OK(cuMemAlloc_v2(&buffer, 64));
    OK(cuCtxSetCurrent(peer));
    OK(cuMemsetD8_v2(buffer, 0, 1));
    assert_int_equal(world_look_up(buffer).peers, 1 << 1);
}

TEST(evicted_chunks_are_not_hoarded)
{
    for (uint64_t size = 2 * MIB; size < 200 * MIB; size += 2 * MIB) {
        CUdeviceptr buffer;
        OK(cuMemAllocAsync(&buffer, size, world.streams[0]));
        OK(cuMemFreeAsync(buffer, world.streams[0]));
        OK(cuCtxSynchronize());
        assert_in_range(world_memory_in_use(), 0, GIB);
    }
}

TEST(a_reused_block_is_armed_for_another_stream)
{
    CUdeviceptr buffer;
    CUevent ready;
    use_up_prompt_unmaps();
    OK(cuMemAllocAsync(&buffer, 7 * MIB, world.streams[0]));
    world_launch(KERNEL_POKE, world.streams[0], buffer, 0, 0);
    OK(cuMemFreeAsync(buffer, world.streams[0]));
    OK(cuMemAllocAsync(&buffer, 7 * MIB + 4, world.streams[0]));
    OK(cuEventCreate(&ready, 0));
    OK(cuEventRecord(ready, world.streams[0]));
    OK(cuStreamWaitEvent(world.streams[1], ready, 0));
    world_launch(KERNEL_POKE, world.streams[1], buffer, 7 * MIB + 4, 0);
    OK(cuMemFree_v2(buffer));
    assert_int_equal(world_incident_count(), 1);
}

static void *use_most_of_the_card(__attribute__((unused)) void *unused)
{
    CUdeviceptr buffer;
    OK(cuCtxSetCurrent(world.context));
    OK(cuMemAllocAsync(&buffer, 5 * GIB, CU_STREAM_PER_THREAD));
    OK(cuMemFreeAsync(buffer, CU_STREAM_PER_THREAD));
    return NULL;
}

TEST(memory_freed_in_another_threads_stream_comes_back)
{
    pthread_t thread;
    CUdeviceptr buffer;
    use_up_prompt_unmaps();
    pthread_create(&thread, NULL, use_most_of_the_card, NULL);
    pthread_join(thread, NULL);
    OK(cuMemAllocAsync(&buffer, 5 * GIB, world.streams[0]));
}

static void free_during_a_capture(CUdeviceptr buffer)
{
    CUgraph graph;
    OK(cuStreamBeginCapture_v2(world.streams[1], CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cuMemFree_v2(buffer));
    OK(cuStreamEndCapture(world.streams[1], &graph));
}

TEST(memory_freed_during_a_capture_comes_back)
{
    CUdeviceptr buffer;
    OK(cuMemAlloc_v2(&buffer, 5 * GIB));
    free_during_a_capture(buffer);
    OK(cuMemAlloc_v2(&buffer, 5 * GIB));
}

static void *wait_for_the_device(__attribute__((unused)) void *unused)
{
    OK(cuCtxSetCurrent(world.context));
    OK(cuCtxSynchronize());
    return NULL;
}

TEST(an_earlier_wait_does_not_finish_a_deferred_free)
{
    pthread_t thread;
    CUdeviceptr buffer;
    CUstream third;
    OK(cuStreamCreate(&third, CU_STREAM_NON_BLOCKING));
    OK(cuMemAlloc_v2(&buffer, 64));
    world_launch(KERNEL_LINGER, world.streams[0], 0, 300 * MILLISECONDS, 0);
    pthread_create(&thread, NULL, wait_for_the_device, NULL);
    clock_sleep(100 * MILLISECONDS);
    world_launch(KERNEL_LINGER, third, 0, 600 * MILLISECONDS, 0);
    world_launch(KERNEL_POKE, third, buffer, 0, 0);
    free_during_a_capture(buffer);
    pthread_join(thread, NULL);
    OK(cuCtxSynchronize());
}

static void damage_then_reuse_in(CUstream stream)
{
    CUdeviceptr buffer;
    settings.skip_kernel = "*"; /* so that the checks are batched */
    use_up_prompt_unmaps();
    OK(cuMemAllocAsync(&buffer, 7 * MIB, world.streams[0]));
    world_launch(KERNEL_POKE, world.streams[0], buffer, UINT64_MAX, 0);
    OK(cuMemFreeAsync(buffer, world.streams[0]));
    world_launch(KERNEL_LINGER, world.streams[0], 0, 0, 0);
    clock_sleep(20 * MILLISECONDS);
    OK(cuMemAllocAsync(&buffer, 7 * MIB + 4, stream));
    OK(cuCtxSynchronize());
    assert_int_equal(world_incident_count(), 1);
}

TEST(damage_is_found_before_the_block_is_reused)
{
    damage_then_reuse_in(world.streams[0]);
}

TEST(damage_is_found_before_another_stream_takes_the_block)
{
    damage_then_reuse_in(world.streams[1]);
}

static struct block *block_of(CUdeviceptr buffer)
{
    struct block *block = INSIDE(heap_find(buffer)->block);
    return block;
}

/* A cache of keys and values asks for a new size with every token. */
TEST(a_size_that_is_new_takes_the_block_of_another)
{
    CUdeviceptr buffer;
    OK(cuMemAllocAsync(&buffer, 1000, world.streams[0]));
    const struct block *first = block_of(buffer);
    for (size_t size = 1001; size < 1010; size++) {
        OK(cuMemFreeAsync(buffer, world.streams[0]));
        OK(cuStreamSynchronize(world.streams[0]));
        OK(cuMemAllocAsync(&buffer, size, world.streams[0]));
        assert_ptr_equal(block_of(buffer), first);
        world_launch(KERNEL_POKE, world.streams[0], buffer, size - 1, 0);
    }
    assert_int_equal(world_incident_count(), 0);
    world_launch(KERNEL_POKE, world.streams[0], buffer, 1009, 0);
    assert_int_equal(world_incident_count(), 1);
}

static void use_and_free(uint64_t size)
{
    CUdeviceptr buffer;
    OK(cuMemAllocAsync(&buffer, size, world.streams[0]));
    OK(cuMemFreeAsync(buffer, world.streams[0]));
    OK(cuCtxSynchronize());
}

TEST(any_call_that_runs_out_of_memory_gets_the_cache)
{
    CUmodule module;
    use_and_free(6 * GIB);
    assert_in_range(world_memory_in_use(), 6 * GIB, 7 * GIB);
    OK(cuModuleLoadData(&module, "7000 MiB"));
    assert_int_equal(cuModuleLoadData(&module, "9000 MiB"), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST(the_cache_leaves_the_last_room_free)
{
    CUdeviceptr weights;
    uint64_t room = 760 * MIB, card = world.device->memory_bytes;
    use_and_free(2 * GIB);
    OK(cuMemAlloc_v2(&weights, card - room));
    for (uint64_t size = 10 * MIB; size < 200 * MIB; size += 10 * MIB) {
        use_and_free(size);
        assert_in_range(card - world_memory_in_use(), 400 * MIB, room);
    }
    OK(cuMemGetInfo_v2(&(size_t){0}, &(size_t){0}));
    assert_in_range(card - world_memory_in_use(), 512 * MIB, room);
}

void gpuguard_v1_limit_current_pool(int ordinal, uint64_t bytes);
void gpuguard_v1_limit_named_pools(int ordinal, double fraction);

TEST(each_framework_is_held_to_its_own_limit)
{
    CUdeviceptr buffer;
    CUmemoryPool pool;
    CUstream stream = world.streams[0];
    gpuguard_v1_limit_current_pool(0, GIB);
    gpuguard_v1_limit_named_pools(0, 0.25);
    for (uint64_t size = 300 * MIB; size <= GIB; size += 100 * MIB) {
        use_and_free(size);
        assert_in_range(world_memory_in_use(), 0, GIB + 64 * MIB);
    }
    OK(cuMemAllocAsync(&buffer, GIB, stream));
    assert_int_equal(cuMemAllocAsync(&buffer, 1, stream), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    OK(cuMemAllocFromPoolAsync(&buffer, 2 * GIB, pool, stream));
    assert_int_equal(cuMemAllocFromPoolAsync(&buffer, 1, pool, stream), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemAlloc_v2(&buffer, 2 * GIB));
}

TEST(small_buffers_share_pages_and_keep_their_own_addresses)
{
    enum { COUNT = 600, SIZE = 4096 };
    CUdeviceptr buffers[COUNT];
    INSIDE(heap_share_pages(world.device));
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < COUNT; i++) {
            OK(cuMemAllocAsync(&buffers[i], SIZE + i % 7, world.streams[0]));
            world_launch(KERNEL_STAMP, world.streams[0], buffers[i], SIZE, 1 + i % 255);
        }
        assert_in_range(world_memory_in_use(), 0, 400 * MIB);
        for (int i = 0; i < COUNT; i++) {
            assert_false(world_is_mapped(buffers[i] + GPU_PAGE));
            assert_int_equal(world_look_up(buffers[i] + 100 * MIB).address, buffers[i]);
            world_launch(KERNEL_VERIFY, world.streams[0], buffers[i], SIZE, 1 + i % 255);
            if (round == 0)
                OK(cuMemFreeAsync(buffers[i], world.streams[0]));
        }
    }
    CUdeviceptr last = buffers[COUNT - 1];
    OK(cuCtxSynchronize());
    assert_int_equal(world.spoiled + world_incident_count(), 0);
    world_launch(KERNEL_POKE, world.streams[0], last, SIZE + 4000, 0);
    OK(cuMemFree_v2(last));
    assert_int_equal(world_incident_count(), 1);
    assert_false(world_is_mapped(last));
    assert_int_equal(world_look_up(last).state, ALLOCATION_FREED);
}

/* Where threads share a stream, the clocks may not show that a spared check follows the writing of
 * its red zone. */
TEST(a_spared_check_keeps_its_red_zone)
{
    STATE_ENTER;
    struct stream *declarer = stream_get(world.streams[0], false);
    struct stream *releaser = stream_get(world.streams[1], false);
    struct fence arming = {declarer, declarer->issued + 1},
                 check = {releaser, releaser->issued + 1};
    for (uint32_t is_checked = 0; is_checked < 2; is_checked++) {
        struct red_zone_users users = {
            .pattern = is_checked,
            .launches = {{arming, is_checked ? check : (struct fence){0}}},
            .arming = arming};
        red_zone_revoke(&users, releaser);
        assert_int_equal(declarer->context->mailbox->revoked[is_checked].pattern, is_checked + 1);
        assert_int_equal(declarer->context->mailbox->revoked[is_checked].arming, is_checked);
    }
}

static void await_opening(void *is_open)
{
    while (!*(_Atomic bool *)is_open)
        clock_sleep(MILLISECONDS);
}

static uint32_t check_in(CUstream handle, CUdeviceptr buffer)
{
    STATE_ENTER;
    struct stream *stream = stream_get(handle, false);
    canaries_request(stream, heap_find(buffer));
    canaries_flush(stream, 0);
    return state.clock;
}

/* Returns the launches that a check's report covers, when another stream's check was queued first.
 */
static uint64_t blamed_after_check(bool overtakes)
{
    _Atomic bool is_open = !overtakes;
    CUdeviceptr buffer;
    settings.skip_kernel = "*"; /* so that the checks are batched */
    OK(cuMemAlloc_v2(&buffer, 200));
    world_launch(KERNEL_POKE, world.streams[0], buffer, 0, 0);
    OK(cuCtxSynchronize());
    for (int i = 0; i < 3; i++)
        world_launch(KERNEL_LINGER, world.streams[0], 0, 0, 0);
    OK(cuLaunchHostFunc(world.streams[1], await_opening, &is_open));
    uint32_t first_queued = check_in(world.streams[1], buffer);
    if (!overtakes)
        OK(cuStreamSynchronize(world.streams[1]));
    ((char *)buffer)[200] = 0;
    check_in(world.streams[0], buffer);
    OK(cuStreamSynchronize(world.streams[0]));
    is_open = true;
    OK(cuCtxSynchronize());
    assert_int_equal(world_incident_count(), 1);
    STATE_ENTER;
    return first_queued - contexts->mailbox->damages[contexts->damages_read - 1].since;
}

TEST(a_check_that_overtakes_another_blames_its_launches_too)
{
    assert_int_equal(blamed_after_check(false), 0);
    assert_int_equal(blamed_after_check(true), 3);
}

/* Any check in the declaring stream can take the red zone along, whatever the program has ordered.
 */
TEST(a_buffer_stays_mapped_while_a_check_may_read_a_red_zone_in_it)
{
    _Atomic bool is_open = false;
    CUdeviceptr pool;
    OK(cuMemAllocAsync(&pool, 1024, world.streams[0]));
    gpuguard_v1_declare((void *)pool, 200, 256, world.streams[0]);
    OK(cuCtxSynchronize());
    OK(cuLaunchHostFunc(world.streams[0], await_opening, &is_open));
    INSIDE(canaries_flush(stream_get(world.streams[0], false), UINT64_MAX));
    OK(cuMemFreeAsync(pool, world.streams[1]));
    OK(cuStreamSynchronize(world.streams[1]));
    assert_true(world_is_mapped(pool));
    is_open = true;
    OK(cuCtxSynchronize());
    assert_false(world_is_mapped(pool));
    assert_int_equal(world_incident_count(), 0);
}

static void *declare_and_release(void *pool)
{
    gpuguard_v1_declare((char *)pool + 512, 200, 256, NULL);
    gpuguard_v1_release(pool, NULL);
    return NULL;
}

TEST(a_thread_with_no_context_yet_can_declare_and_release)
{
    CUdeviceptr pool;
    pthread_t thread;
    OK(cuMemAllocAsync(&pool, 1024, NULL));
    gpuguard_v1_declare((void *)pool, 200, 256, NULL);
    assert_int_equal(pthread_create(&thread, NULL, declare_and_release, (void *)pool), 0);
    pthread_join(thread, NULL);
    STATE_ENTER;
    assert_null(declared_within(pool, 1));
    assert_non_null(declared_within(pool + 512, 1));
}

/* What is left may all be suppressed, so a report that was written over is no pass. */
TEST(lost_canary_reports_leave_the_check_incomplete)
{
    STATE_ENTER;
    struct context *context = context_current();
    for (uint32_t i = 0; i < 2; i++) {
        context->mailbox->damages[i].serial = 1 + i + i * CANARY_DAMAGES;
        damage_collect(context);
        assert_int_equal(journal_is_incomplete(), i);
    }
}

static void queue_check(CUstream cu_stream, CUdeviceptr buffer)
{
    STATE_ENTER;
    struct stream *stream = stream_get(cu_stream, false);
    canaries_request(stream, heap_find(buffer));
    canaries_flush(stream, 0);
}

TEST(two_checks_at_once_report_one_overrun_once)
{
    CUdeviceptr buffer;
    CUevent damaged;
    OK(cuMemAlloc_v2(&buffer, 1024));
    OK(cuEventCreate(&damaged, 0));
    world_launch(KERNEL_STAMP, world.streams[0], buffer, 1024, 1);
    OK(cuCtxSynchronize());
    uint64_t width = INSIDE(heap_find(buffer)->block->layout.front);
    for (int round = 0; round < 3000; round++) {
        world_launch(KERNEL_LINGER, world.streams[0], 0, MILLISECONDS / 4, 0);
        OK(driver.cuMemsetD32Async(buffer - width, 0, width / 4, world.streams[0]));
        OK(driver.cuEventRecord(damaged, world.streams[0]));
        OK(driver.cuStreamWaitEvent(world.streams[1], damaged, 0));
        queue_check(world.streams[0], buffer);
        queue_check(world.streams[1], buffer);
        OK(cuCtxSynchronize());
        assert_int_equal(world_take_incidents((struct record_incident[WORLD_INCIDENTS]){0}), 1);
    }
}

TEST(no_note_is_dropped)
{
    for (int i = 0; i < 2000; i++)
        assert_int_equal(journal_note("Note %d.", i % 1000), i < 1000);
}

int main(__attribute__((unused)) int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_buffers_are_packed_when_addresses_run_out),
        cmocka_unit_test(peer_access_outlives_another_context),
        cmocka_unit_test(evicted_chunks_are_not_hoarded),
        cmocka_unit_test(a_reused_block_is_armed_for_another_stream),
        cmocka_unit_test(memory_freed_in_another_threads_stream_comes_back),
        cmocka_unit_test(memory_freed_during_a_capture_comes_back),
        cmocka_unit_test(an_earlier_wait_does_not_finish_a_deferred_free),
        cmocka_unit_test(damage_is_found_before_the_block_is_reused),
        cmocka_unit_test(damage_is_found_before_another_stream_takes_the_block),
        cmocka_unit_test(any_call_that_runs_out_of_memory_gets_the_cache),
        cmocka_unit_test(the_cache_leaves_the_last_room_free),
        cmocka_unit_test(each_framework_is_held_to_its_own_limit),
        cmocka_unit_test(small_buffers_share_pages_and_keep_their_own_addresses),
        cmocka_unit_test(a_size_that_is_new_takes_the_block_of_another),
        cmocka_unit_test(a_buffer_stays_mapped_while_a_check_may_read_a_red_zone_in_it),
        cmocka_unit_test(a_thread_with_no_context_yet_can_declare_and_release),
        cmocka_unit_test(a_spared_check_keeps_its_red_zone),
        cmocka_unit_test(a_check_that_overtakes_another_blames_its_launches_too),
        cmocka_unit_test(lost_canary_reports_leave_the_check_incomplete),
        cmocka_unit_test(two_checks_at_once_report_one_overrun_once),
        cmocka_unit_test(no_note_is_dropped),
    };
    cmocka_set_test_filter(arguments[1]);
    world_start(arguments + 2);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    world_stop();
    return failed;
}
