/* Random programs, checked against a model of what the heap promises.
 *
 *     heap_model [HEAP_SEED=N] [HEAP_ROUNDS=N] [GPUGUARD_...=VALUE] [SIMCUDA_...=VALUE]
 *
 * A seed fixes the calls. How the streams interleave still varies from run to run. */
#include "heap_world.h"

#include "heap/bounds.h"
#include "heap/private/accounts.h"
#include "heap/private/arena.h"
#include "pipeline/memory.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    PLACES = 32,
    STEPS = 2500,
    PROMPT_FREES = 1000, /* stream-ordered frees, after which they may be unmapped lazily */
};

struct buffer {
    struct record_allocation facts; /* zeroed while the place is empty */
    int stream;                     /* the only one that may use it now */
    uint64_t stamp;
    bool moved;    /* from the stream that it was allocated for */
    bool at_rest;  /* a wait has ended the work of whichever buffer had its memory before */
    bool launched; /* a kernel has had it since, */
    bool armed;    /* and another wait has followed */
    bool planted;  /* damage to its canaries has yet to be reported */
};

struct mark {
    uint64_t id, address;
};

static struct model {
    struct buffer buffers[PLACES];
    struct mark planted[WORLD_INCIDENTS], to_unmap[PROMPT_FREES];
    size_t planted_count, to_unmap_count;
    uint64_t seed, last_freed, frees_in_order;
    uint64_t peak, in_flight, most_in_flight; /* bytes: live, and freed but not waited for */
    uint64_t reported, guarded, packed;
} model;

static uint64_t below(uint64_t limit)
{
    return random_below(&model.seed, limit);
}

static CUstream stream_of(const struct buffer *buffer)
{
    return world.streams[buffer->stream];
}

static bool is_guarded(const struct buffer *buffer)
{
    return buffer->facts.protection == PROTECTION_GUARD;
}

/* The most memory that a buffer can need. */
static uint64_t cost_of(uint64_t size)
{
    return size ? round_up(size + settings.slack + 4 * KIB, 2 * MIB) : 0;
}

/* Sizes recur and lie close together, so that blocks are reused and their canaries move. */
static uint64_t random_size(void)
{
    static const uint64_t edges[] = {1, 256, 4 * KIB, MIB - 320, 2 * MIB, 6 * MIB, 20 * MIB};
    switch (below(4)) {
    case 0:
        return edges[below(LENGTH(edges))];
    case 1:
        return edges[1 + below(LENGTH(edges) - 1)] + below(3) - 1;
    case 2:
        return 1 + below(48 * MIB);
    default:
        return 1 + below(UINT64_C(1) << below(22));
    }
}

/* Under TSan there is little address space, and some promises hold only while there is plenty. */
static bool has_elbow_room(void)
{
    bool crowded = INSIDE(arena_crowded());
    return !crowded;
}

static void check_place(const struct buffer *buffer, bool roomy)
{
    uint64_t begin = buffer->facts.address, end = begin + buffer->facts.size;
    assert_int_equal(begin % settings.align, 0);
    for (const struct buffer *other = model.buffers; other < model.buffers + PLACES; other++)
        assert_true(other == buffer || other->facts.address >= end ||
                    other->facts.address + other->facts.size <= begin);
    assert_true(world_is_mapped(begin) && world_is_mapped(end + settings.slack - 1));
    if (!is_guarded(buffer))
        return;
    assert_false(roomy && begin == model.last_freed);
    assert_false(world_is_mapped(settings.guard != GUARD_FRONT
                                     ? round_up(end + settings.slack, settings.align)
                                     : begin - 1));
}

static void check_protection(const struct buffer *buffer, uint64_t overhead_before, bool roomy)
{
    uint64_t size = buffer->facts.size;
    assert_int_not_equal(buffer->facts.protection, PROTECTION_NONE);
    if (!world.device->can_map)
        assert_false(is_guarded(buffer));
    else if ((roomy || size > SMALL_BUFFER) && overhead_before + 2 * MIB <= settings.max_overhead)
        assert_true(is_guarded(buffer));
    model.guarded += is_guarded(buffer);
    model.packed += !is_guarded(buffer);
}

static struct heap_usage accounts(void)
{
    struct heap_usage usage = INSIDE(heap_usage(world.device));
    return usage;
}

static void allocate(struct buffer *buffer, uint64_t size)
{
    *buffer = (struct buffer){.stream = (int)below(WORLD_STREAMS)};
    bool in_order = below(3) != 0;
    uint64_t overhead = accounts().overhead;
    bool roomy = has_elbow_room();
    CUdeviceptr address;
    OK(in_order ? cuMemAllocAsync(&address, size, stream_of(buffer))
                : cuMemAlloc_v2(&address, size));
    buffer->facts = world_look_up(address);
    assert_int_equal(buffer->facts.address, address);
    assert_int_equal(buffer->facts.size, size);
    assert_int_equal(buffer->facts.kind, in_order ? ALLOCATION_STREAM_ORDERED : ALLOCATION_DEVICE);
    check_protection(buffer, overhead, roomy);
    check_place(buffer, roomy);
}

static void stamp(struct buffer *buffer)
{
    buffer->stamp = 1 + below(255);
    buffer->launched = buffer->at_rest;
    world_launch(KERNEL_STAMP, stream_of(buffer), buffer->facts.address, buffer->facts.size,
                 buffer->stamp);
}

static void verify(const struct buffer *buffer)
{
    if (buffer->stamp)
        world_launch(KERNEL_VERIFY, stream_of(buffer), buffer->facts.address, buffer->facts.size,
                     buffer->stamp);
}

static void expect_gone(const struct buffer *buffer, enum allocation_state how)
{
    struct record_allocation now = world_look_up(buffer->facts.address);
    if (is_guarded(buffer) || now.id) {
        assert_int_equal(now.id, buffer->facts.id);
        assert_int_equal(now.state, how);
    }
}

static void release(struct buffer *buffer, bool in_order)
{
    struct mark mark = {buffer->facts.id, buffer->facts.address};
    verify(buffer);
    OK(in_order ? cuMemFreeAsync(mark.address, stream_of(buffer)) : cuMemFree_v2(mark.address));
    expect_gone(buffer, ALLOCATION_FREED);
    if (in_order)
        model.in_flight += cost_of(buffer->facts.size);
    if (is_guarded(buffer) && !in_order)
        assert_false(world_is_mapped(mark.address));
    else if (is_guarded(buffer) && ++model.frees_in_order <= PROMPT_FREES)
        model.to_unmap[model.to_unmap_count++] = mark;
    model.last_freed = mark.address;
    *buffer = (struct buffer){0};
}

/* The other stream takes the buffer over, as a correct program would arrange it. */
static void hand_over(struct buffer *buffer)
{
    CUevent event;
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, stream_of(buffer)));
    buffer->stream = (buffer->stream + 1) % WORLD_STREAMS;
    buffer->moved = true;
    OK(cuStreamWaitEvent(stream_of(buffer), event, 0));
    OK(cuEventDestroy_v2(event));
}

/* Writes one byte of a canary, if the buffer has one that is sure to be in place by now. Under
 * --thorough it only reads the byte, which nothing else would notice. */
static void plant(struct buffer *buffer)
{
    struct layout layout = INSIDE(heap_find(buffer->facts.address)->block->layout);
    bool before = below(2);
    uint64_t width = before ? layout.front : layout.back, distance = below(width ? width : 1);
    bool armed =
        settings.thorough || buffer->armed || (settings.mode == MODE_SYNC && !buffer->moved);
    if (!width || !armed || buffer->planted)
        return;
    uint64_t offset = before ? ~distance : layout.size + distance;
    world_launch(settings.thorough ? KERNEL_PEEK : KERNEL_POKE, stream_of(buffer),
                 buffer->facts.address, offset, 0);
    buffer->planted = true;
    assert_true(model.planted_count < LENGTH(model.planted));
    model.planted[model.planted_count++] =
        (struct mark){buffer->facts.id, buffer->facts.address + offset};
}

static void check_incidents(void)
{
    struct record_incident incidents[WORLD_INCIDENTS];
    size_t count = world_take_incidents(incidents);
    uint32_t type = settings.thorough ? INCIDENT_ACCESS : INCIDENT_CANARY;
    for (size_t i = 0; count != model.planted_count && i < count; i++)
        print_message(
            "incident of type %d: %" PRIu64 " bytes at %#" PRIx64 ", buffer %" PRIu64 "\n",
            incidents[i].type, incidents[i].length, incidents[i].address, incidents[i].allocation);
    assert_int_equal(count, model.planted_count);
    for (const struct mark *mark = model.planted; mark < model.planted + count; mark++) {
        int matches = 0;
        for (const struct record_incident *found = incidents; found < incidents + count; found++)
            matches += found->type == type &&
                       (settings.thorough || found->allocation == mark->id) &&
                       found->address == mark->address && found->length == 1;
        assert_int_equal(matches, 1);
    }
    model.reported += count;
    model.planted_count = 0;
}

static void synchronize(void)
{
    OK(cuCtxSynchronize());
    assert_int_equal(world.spoiled, 0);
    check_incidents();
    for (const struct mark *mark = model.to_unmap; mark < model.to_unmap + model.to_unmap_count;
         mark++)
        assert_false(world_look_up(mark->address).id == mark->id && world_is_mapped(mark->address));
    model.to_unmap_count = model.in_flight = 0;
    for (struct buffer *buffer = model.buffers; buffer < model.buffers + PLACES; buffer++) {
        buffer->armed = buffer->launched;
        buffer->at_rest = buffer->facts.id != 0;
        buffer->planted = false;
    }
}

/* Stream-ordered buffers outlive a reset, unless they were carved from the context's memory. */
static void reset(void)
{
    synchronize();
    world_reset();
    for (struct buffer *buffer = model.buffers; buffer < model.buffers + PLACES; buffer++) {
        if (!buffer->facts.id ||
            (buffer->facts.kind == ALLOCATION_STREAM_ORDERED && world.device->can_map))
            continue;
        expect_gone(buffer, ALLOCATION_RESET);
        assert_false(is_guarded(buffer) && world_is_mapped(buffer->facts.address));
        *buffer = (struct buffer){0};
    }
}

static void check_accounts(void)
{
    uint64_t count = 0, sizes = 0, cost = 0;
    for (const struct buffer *buffer = model.buffers; buffer < model.buffers + PLACES; buffer++) {
        if (!buffer->facts.id)
            continue;
        struct record_allocation found =
            world_look_up(buffer->facts.address + below(buffer->facts.size));
        assert_int_equal(found.id, buffer->facts.id);
        assert_int_equal(found.state, ALLOCATION_LIVE);
        count++;
        sizes += buffer->facts.size;
        cost += cost_of(buffer->facts.size);
    }
    model.peak = most(model.peak, cost);
    model.most_in_flight = most(model.most_in_flight, model.in_flight);

    uint64_t live_count = INSIDE(allocation_count(world.device));
    struct heap_usage usage = accounts();
    assert_int_equal(live_count, count);
    assert_in_range(usage.needed, sizes, cost);
    assert_in_range(usage.live, usage.needed, 16 * cost);
    assert_in_range(usage.overhead, 0, least(cost - sizes, settings.max_overhead));
    assert_in_range(usage.live + usage.cached, 0,
                    model.peak * 3 / 2 + settings.quarantine + 128 * MIB + model.most_in_flight);
}

static void step(void)
{
    struct buffer *buffer = &model.buffers[below(PLACES)];
    uint64_t choice = below(100), size = buffer->facts.size;
    if (!size) {
        allocate(buffer, random_size());
    } else if (choice < 20) {
        stamp(buffer);
    } else if (choice < 28) {
        verify(buffer);
    } else if (choice < 36) {
        hand_over(buffer);
    } else if (choice < 48) {
        plant(buffer);
    } else if (choice < 68) {
        release(buffer, choice >= 52);
    } else if (choice < 86) {
        release(buffer, choice >= 70);
        allocate(buffer, size);
        stamp(buffer);
    } else if (choice < 91) {
        world_launch(KERNEL_LINGER, stream_of(buffer), 0, below(MILLISECONDS), 0);
    } else if (choice < 94) {
        OK(cuStreamSynchronize(stream_of(buffer)));
    } else if (below(50)) {
        synchronize();
    } else {
        reset();
    }
}

static void give_everything_back(void)
{
    for (struct buffer *buffer = model.buffers; buffer < model.buffers + PLACES; buffer++) {
        if (buffer->facts.id)
            release(buffer, below(2));
    }
    synchronize();
    INSIDE(memory_relieve());
    check_accounts();
    assert_int_equal(accounts().cached, 0);
    bool has_table = settings.thorough;
    assert_int_equal(world_memory_in_use(), has_table ? BOUNDS_BYTES + ACCESS_TABLE_ALIGNMENT : 0);
}

static uint64_t variable(const char *name, uint64_t fallback)
{
    const char *value = getenv(name);
    return value ? strtoull(value, NULL, 10) : fallback;
}

TEST(random_programs_keep_the_promises)
{
    uint64_t first = variable("HEAP_SEED", 1), rounds = variable("HEAP_ROUNDS", 3);
    for (uint64_t seed = first; seed < first + rounds; seed++) {
        print_message("seed %" PRIu64 "\n", seed);
        model.seed = seed;
        for (int i = 0; i < STEPS; i++) {
            step();
            check_accounts();
        }
        give_everything_back();
    }
    print_message("%" PRIu64 " guarded, %" PRIu64 " packed, %" PRIu64 " planted errors reported\n",
                  model.guarded, model.packed, model.reported);
    assert_true(model.reported > 0);
}

static void *churn(void *seed)
{
    CUstream stream;
    OK(cuCtxSetCurrent(world.context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    for (int i = 0; i < 300; i++) {
        uint64_t size = 1 + random_below(seed, 3) * 3 * MIB + random_below(seed, 3) * 100;
        uint64_t value = random_below(seed, 256);
        CUstream used = value % 2 ? stream : CU_STREAM_PER_THREAD;
        CUdeviceptr address;
        OK(value % 7 ? cuMemAllocAsync(&address, size, used) : cuMemAlloc_v2(&address, size));
        world_launch(KERNEL_STAMP, used, address, size, value);
        world_launch(KERNEL_VERIFY, used, address, size, value);
        OK(value % 11 ? cuMemFreeAsync(address, used) : cuMemFree_v2(address));
    }
    OK(cuStreamDestroy_v2(stream));
    return NULL;
}

TEST(threads_share_the_cache_without_a_finding)
{
    pthread_t threads[4];
    uint64_t seeds[LENGTH(threads)];
    for (size_t i = 0; i < LENGTH(threads); i++) {
        seeds[i] = below(UINT64_MAX);
        assert_int_equal(pthread_create(&threads[i], NULL, churn, &seeds[i]), 0);
    }
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
    give_everything_back();
}

int main(__attribute__((unused)) int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_programs_keep_the_promises),
        cmocka_unit_test(threads_share_the_cache_without_a_finding),
    };
    world_start(arguments + 1);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    world_stop();
    return failed;
}
