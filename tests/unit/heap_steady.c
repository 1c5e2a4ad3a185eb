/* What a long job costs in driver calls and memory once it has settled, whatever its sizes. Each
 * test needs a process of its own:
 *
 *     heap_steady TEST [NAME=VALUE...] */
#include "heap_world.h"

#include "heap/canaries.h"
#include "heap/reclaim.h"
#include "pipeline/background.h"

enum { LAYERS = 12, LONGEST = 1024 };
#define LAUNCH_TIME (30 * MICROSECONDS)

static _Atomic uint64_t mappings, own_launches;
static struct driver_functions real;
static uint64_t seed = 1;

static CUresult count_map(CUdeviceptr address, size_t size, size_t offset,
                          CUmemGenericAllocationHandle memory, unsigned long long flags)
{
    mappings++;
    return real.cuMemMap(address, size, offset, memory, flags);
}

static CUresult count_unmap(CUdeviceptr address, size_t size)
{
    mappings++;
    return real.cuMemUnmap(address, size);
}

static CUresult count_launch(CUfunction function, unsigned gx, unsigned gy, unsigned gz,
                             unsigned bx, unsigned by, unsigned bz, unsigned shared,
                             CUstream stream, void **parameters, void **extra)
{
    own_launches++;
    return real.cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra);
}

static CUdeviceptr produce(uint64_t size)
{
    CUdeviceptr buffer;
    OK(cuMemAllocAsync(&buffer, size, world.streams[0]));
    world_launch(KERNEL_POKE, world.streams[0], buffer, size - 1, 0);
    return buffer;
}

static void give_up(CUdeviceptr buffer)
{
    OK(cuMemFreeAsync(buffer, world.streams[0]));
}

/* A forward pass that keeps its activations, and a backward pass that frees them. */
static void train_step(uint64_t length)
{
    static const uint64_t row_bytes[] = {64, 3 * KIB, 9 * KIB, 12 * KIB};
    CUdeviceptr kept[LAYERS * LENGTH(row_bytes)];
    for (size_t i = 0; i < LENGTH(kept); i++)
        kept[i] = produce(length * row_bytes[i % LENGTH(row_bytes)]);
    for (size_t i = LENGTH(kept); i-- > 0;) {
        give_up(produce(length * row_bytes[i % LENGTH(row_bytes)]));
        give_up(kept[i]);
    }
    OK(cuStreamSynchronize(world.streams[0]));
}

static uint64_t random_length(void)
{
    return 200 + random_below(&seed, LONGEST - 199);
}

TEST(new_shapes_need_no_mapping)
{
    for (int i = 0; i < 120; i++)
        train_step(i % 10 ? random_length() : LONGEST);
    mappings = 0;
    for (int i = 0; i < 200; i++)
        train_step(random_length());
    /* For 19,200 buffers. A rare mix of sizes can still add a block, and one that is seldom used
     * gets its second and third view late. */
    assert_in_range(mappings, 0, 192);
    assert_int_equal(world_incident_count(), 0);
}

TEST(a_shared_block_serves_a_smaller_buffer_of_a_new_size)
{
    enum { COUNT = 200, SETTLED = 12 };
    static CUdeviceptr buffers[COUNT];
    INSIDE(heap_share_pages(world.device));
    for (volatile int round = 0; round < SETTLED + 4; round++) { /* one call stack */
        mappings = round == SETTLED ? 0 : mappings;
        for (int i = 0; i < COUNT; i++)
            buffers[i] = produce(400 * KIB - (most(round + 1, SETTLED) - SETTLED) * 70 * KIB);
        for (int i = 0; i < COUNT; i++)
            give_up(buffers[i]);
        OK(cuStreamSynchronize(world.streams[0]));
    }
    assert_in_range(mappings, 0, COUNT);
    assert_int_equal(world_incident_count(), 0);
}

TEST(a_buffer_crosses_no_multiple_of_4_gib_where_it_need_not)
{
    for (uint64_t size = 100 * MIB; size < 3 * GIB; size += 100 * MIB) {
        CUdeviceptr buffer = produce(size);
        assert_int_equal(buffer >> 32, (buffer + size - 1) >> 32);
        give_up(buffer);
        OK(cuStreamSynchronize(world.streams[0]));
    }
}

static uint64_t memory_held(void)
{
    struct heap_usage usage = INSIDE(heap_usage(world.device));
    return usage.live + usage.cached;
}

/* Each level of the recursion is a site of its own, so all of them take their turn in one step. */
__attribute__((noinline)) static void run_layers(unsigned left) /* NOLINT(misc-no-recursion) */
{
    CUdeviceptr kept = produce((3 + left) * MIB + 1000);
    if (left)
        run_layers(left - 1);
    give_up(kept);
}

TEST(turns_at_the_front_need_no_more_memory)
{
    state.pools_split = true;
    uint64_t settled = 0;
    int at_front = 0;
    for (int step = 0; step < 40; step++) {
        run_layers(LAYERS);
        CUdeviceptr last = produce(5 * MIB);
        at_front += last % (2 * MIB) == 0;
        give_up(last);
        OK(cuStreamSynchronize(world.streams[0]));
        if (step == 8)
            settled = memory_held();
    }
    assert_int_equal(at_front, 3);
    assert_in_range(memory_held(), 0, settled);
}

/* Like a convolutional network's: the activations shrink from layer to layer, and each layer needs
 * a larger workspace for a moment. Returns the most memory that was held. */
static uint64_t convolution_step(void)
{
    CUdeviceptr kept[4 * LAYERS];
    uint64_t held = 0;
    for (size_t i = 0; i < 2 * LENGTH(kept); i++) {
        size_t layer = least(i, 2 * LENGTH(kept) - 1 - i);
        uint64_t size = (128 * MIB) >> layer / (2 * LAYERS);
        CUdeviceptr workspace = produce((6 + layer % 4) * size);
        if (i == layer)
            kept[layer] = produce(size);
        held = most(held, memory_held());
        give_up(workspace);
        if (i != layer)
            give_up(kept[layer]);
    }
    OK(cuStreamSynchronize(world.streams[0]));
    return held;
}

static void train_around(void (*pause)(void))
{
    uint64_t before = 0;
    for (volatile int step = 0; step < 6; step++) { /* one call stack for all steps */
        if (step == 3)
            pause();
        uint64_t held = convolution_step();
        before = step < 3 ? most(before, held) : before;
        assert_in_range(held, 0, before + before / 4);
    }
}

static void sit_idle(void)
{
    world.launches += 10 * SECONDS / LAUNCH_TIME;
    INSIDE(reclaim_idle(5 * SECONDS));
    assert_int_equal(memory_held(), 0);
}

/* It keeps a few small blocks in use while the others age. */
static void validate(void)
{
    for (int i = 0; i < 10; i++) {
        world.launches += SECONDS / LAUNCH_TIME;
        give_up(produce(6 * MIB));
        OK(cuStreamSynchronize(world.streams[0]));
        INSIDE(reclaim_idle(5 * SECONDS));
    }
    assert_in_range(memory_held(), 1, 256 * MIB);
}

TEST(a_job_needs_no_more_memory_after_a_pause)
{
    train_around(sit_idle);
}

TEST(a_job_needs_no_more_memory_after_other_work)
{
    train_around(validate);
}

static void settle_on_small_sizes(void)
{
    settings.skip_kernel = "*"; /* so that the checks are batched */
    for (int i = 0; i < 3000; i++)
        give_up(produce(1 + random_below(&seed, 30000)));
}

TEST(a_neighbouring_size_needs_no_launch_for_its_canaries)
{
    settle_on_small_sizes();
    own_launches = 0;
    for (int i = 0; i < 2400; i++)
        give_up(produce(1 + random_below(&seed, 30000)));
    assert_in_range(own_launches, 2400 / 24, 2400 / 8);
    OK(cuCtxSynchronize());
    assert_int_equal(world_incident_count(), 0);
}

TEST(canaries_that_were_written_ahead_catch_both_edges)
{
    settle_on_small_sizes();
    for (int i = 0; i < 100; i++) {
        uint64_t size = 1 + 2 * random_below(&seed, 15000);
        uint64_t offset = i % 2 ? size : UINT64_MAX;
        CUdeviceptr buffer;
        OK(cuMemAllocAsync(&buffer, size, world.streams[0]));
        world_launch(KERNEL_POKE, world.streams[0], buffer, offset, 0);
        give_up(buffer);
        OK(cuStreamSynchronize(world.streams[0]));
        struct record_incident found[WORLD_INCIDENTS];
        assert_int_equal(world_take_incidents(found), 1);
        assert_int_equal(found[0].address, buffer + offset);
    }
}

static CUdeviceptr stamp_new(uint64_t size)
{
    CUdeviceptr buffer;
    OK(cuMemAllocAsync(&buffer, size, world.streams[0]));
    world_launch(KERNEL_STAMP, world.streams[0], buffer, size, 7);
    return buffer;
}

TEST(covered_launches_need_no_canaries)
{
    world.covered = 1 << KERNEL_STAMP;
    for (int i = 0; i < 2000; i++)
        give_up(stamp_new(1 + random_below(&seed, 200000)));
    assert_int_equal(own_launches, 0);

    /* Nor do those blocks pass for armed afterwards. */
    for (int i = 0; i < 200; i++)
        give_up(produce(1 + random_below(&seed, 200000)));
    OK(cuCtxSynchronize());
    assert_int_equal(world_incident_count(), 0);
}

/* As in decoding, where a library gets some of the small tensors, and their sizes take turns. */
TEST(buffers_that_need_no_canaries_leave_armed_blocks_to_those_that_do)
{
    settings.skip_kernel = "*";
    world.covered = 1 << KERNEL_STAMP;
    for (volatile int i = 0; i < 3000; i++) {
        if (i == 2000)
            own_launches = 0;
        give_up(stamp_new(1 + random_below(&seed, 100)));
        give_up(produce(1000 + random_below(&seed, 20000)));
    }
    assert_in_range(own_launches, 1000 / 24, 1000 / 6);
    OK(cuCtxSynchronize());
    assert_int_equal(world_incident_count(), 0);
}

static bool has_own_page(CUdeviceptr buffer, uint64_t size)
{
    return !world_is_mapped(round_up(buffer + size, 256));
}

TEST(equal_buffers_leave_pages_to_those_of_another_size)
{
    enum { COUNT = 300 };
    static CUdeviceptr buffers[COUNT];
    INSIDE(heap_share_pages(world.device));
    for (volatile int i = -1; i < COUNT; i++) { /* one call stack, which has had a free */
        CUdeviceptr buffer = produce(i < COUNT - 1 ? 1000 : 2000);
        if (i < 0)
            give_up(buffer);
        else
            buffers[i] = buffer;
    }
    int own = 0;
    for (int i = 0; i < COUNT - 1; i++)
        own += has_own_page(buffers[i], 1000);
    assert_int_equal(own, 64);
    assert_true(has_own_page(buffers[COUNT - 1], 2000));
}

/* The buffer is no argument of that launch, as with an array of pointers. */
TEST(a_launch_that_is_not_covered_finds_every_buffer_armed)
{
    world.covered = 1 << KERNEL_STAMP;
    CUdeviceptr argument = stamp_new(64);
    for (uint64_t i = 0; i < 100; i++) {
        uint64_t size = 1 + 2 * random_below(&seed, 15000), beyond = i % 2;
        CUdeviceptr buffer = stamp_new(size), target = buffer + size - 1 + beyond;
        world_launch(KERNEL_POKE, world.streams[0], argument, target - argument, 0);
        world_launch(KERNEL_STAMP, world.streams[0], buffer, size, 7);
        give_up(buffer);
        OK(cuStreamSynchronize(world.streams[0]));
        struct record_incident found[WORLD_INCIDENTS];
        assert_int_equal(world_take_incidents(found), beyond);
        assert_true(!beyond || found[0].address == target);
    }
}

/* A checked copy reports a store that is partly outside, and lets it go ahead. */
TEST(a_covered_overrun_is_not_blamed_on_the_next_tenant)
{
    enum { SIZE = 1001 };
    world.covered = 1 << KERNEL_STAMP;
    give_up(produce(SIZE));
    OK(cuStreamSynchronize(world.streams[0]));
    CUdeviceptr buffer = stamp_new(SIZE);
    world_launch(KERNEL_STAMP, world.streams[0], buffer, SIZE + 1, 7);
    give_up(buffer);
    INSIDE(canaries_note_overrun(heap_find(buffer)));
    buffer = produce(SIZE);
    OK(cuStreamSynchronize(world.streams[0]));
    assert_int_equal(world_incident_count(), 0);

    world_launch(KERNEL_POKE, world.streams[0], buffer, SIZE, 0);
    OK(cuStreamSynchronize(world.streams[0]));
    assert_int_equal(world_incident_count(), 1);
}

/* As FSDP2 does it, which a framework's own pool allows. */
TEST(a_freed_buffer_keeps_its_contents_while_another_stream_reads_it)
{
    state.pools_split = true;
    settle_on_small_sizes();
    CUdeviceptr buffer;
    OK(cuMemAllocAsync(&buffer, 20000, world.streams[0]));
    world_launch(KERNEL_STAMP, world.streams[0], buffer, 20000, 7);
    OK(cuStreamSynchronize(world.streams[0]));
    world_launch(KERNEL_LINGER, world.streams[1], 0, 200 * MILLISECONDS, 0);
    world_launch(KERNEL_VERIFY, world.streams[1], buffer, 20000, 7);
    give_up(buffer);
    OK(cuStreamSynchronize(world.streams[0]));
    OK(cuCtxSynchronize());
    assert_int_equal(world.spoiled, 0);
}

/* A kernel that has passed many stale pointers is no longer made to fault on each. */
static void exhaust_stale_trials(void)
{
    for (int i = 0; i < 130; i++) {
        CUdeviceptr live = produce(64), freed = produce(64);
        give_up(freed);
        world_launch(KERNEL_STAMP, world.streams[0], live, 1, freed);
        give_up(live);
    }
}

TEST(a_stale_argument_does_not_get_the_next_buffer_accused)
{
    settle_on_small_sizes();
    exhaust_stale_trials();
    CUdeviceptr buffer = produce(20000);
    give_up(buffer);
    OK(cuStreamSynchronize(world.streams[0]));
    world_launch(KERNEL_STAMP, world.streams[0], buffer, 20000, 7);
    settle_on_small_sizes();
    OK(cuCtxSynchronize());
    assert_int_equal(world_incident_count(), 0);
}

TEST(a_buffer_that_stays_gets_no_block_much_larger_than_itself)
{
    for (int i = 0; i < 20; i++)
        train_step(LONGEST);
    give_up(produce(GIB));
    for (int i = 0; i < 100; i++) {
        CUdeviceptr weights;
        OK(cuMemAllocAsync(&weights, 3 * MIB, world.streams[0]));
    }
    struct heap_usage usage = INSIDE(heap_usage(world.device));
    assert_int_equal(usage.live, 100 * (4 * MIB));
}

static void fill_the_card_with(uint64_t size, uint64_t percent)
{
    static CUdeviceptr buffers[1 << 16];
    size_t count = 0;
    while (cuMemAllocAsync(&buffers[count], size, world.streams[0]) == CUDA_SUCCESS)
        count++;
    assert_in_range(count * size * 100 / world.device->memory_bytes, percent, 100);
    assert_int_equal(world_look_up(buffers[0]).protection, PROTECTION_GUARD);
    assert_int_equal(world_look_up(buffers[count / 2]).protection, PROTECTION_CANARY);
    while (count)
        OK(cuMemFreeAsync(buffers[--count], world.streams[0]));
}

TEST(guards_leave_most_of_the_card_to_buffers_of_any_size)
{
    fill_the_card_with(4 * MIB + 512 * KIB, 90);
    fill_the_card_with(2 * MIB + 4, 90);
    fill_the_card_with(MIB + 4, 90);
    fill_the_card_with(512 * KIB, 82);
}

int main(__attribute__((unused)) int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_shapes_need_no_mapping),
        cmocka_unit_test(a_shared_block_serves_a_smaller_buffer_of_a_new_size),
        cmocka_unit_test(a_buffer_crosses_no_multiple_of_4_gib_where_it_need_not),
        cmocka_unit_test(turns_at_the_front_need_no_more_memory),
        cmocka_unit_test(a_job_needs_no_more_memory_after_a_pause),
        cmocka_unit_test(a_job_needs_no_more_memory_after_other_work),
        cmocka_unit_test(a_neighbouring_size_needs_no_launch_for_its_canaries),
        cmocka_unit_test(canaries_that_were_written_ahead_catch_both_edges),
        cmocka_unit_test(covered_launches_need_no_canaries),
        cmocka_unit_test(buffers_that_need_no_canaries_leave_armed_blocks_to_those_that_do),
        cmocka_unit_test(equal_buffers_leave_pages_to_those_of_another_size),
        cmocka_unit_test(a_launch_that_is_not_covered_finds_every_buffer_armed),
        cmocka_unit_test(a_covered_overrun_is_not_blamed_on_the_next_tenant),
        cmocka_unit_test(a_freed_buffer_keeps_its_contents_while_another_stream_reads_it),
        cmocka_unit_test(a_stale_argument_does_not_get_the_next_buffer_accused),
        cmocka_unit_test(a_buffer_that_stays_gets_no_block_much_larger_than_itself),
        cmocka_unit_test(guards_leave_most_of_the_card_to_buffers_of_any_size),
    };
    cmocka_set_test_filter(arguments[1]);
    world_start(arguments + 2);
    INSIDE(background_pause());
    real = driver_functions;
    driver.cuMemMap = count_map;
    driver.cuMemUnmap = count_unmap;
    driver.cuLaunchKernel = count_launch;
    INSIDE(background_resume());
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    world_stop();
    return failed;
}

/* gpuguard's allowances and its cache go by this clock. Here it follows the launches, as on a GPU
 * that takes LAUNCH_TIME for each, so that a slow machine gives the same counts. */
int __real_clock_gettime(clockid_t clock, struct timespec *now);
__attribute__((visibility("default"))) int __wrap_clock_gettime(clockid_t clock,
                                                                struct timespec *now)
{
    if (clock != CLOCK_MONOTONIC_COARSE)
        return __real_clock_gettime(clock, now);
    uint64_t time = 1000 * SECONDS + world.launches * LAUNCH_TIME;
    *now = (struct timespec){(time_t)(time / SECONDS), (long)(time % SECONDS)};
    return 0;
}
