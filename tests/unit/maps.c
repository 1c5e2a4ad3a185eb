/* The maps and bounds that a checked copy is given, for buffers of the real heap. Each address is
 * judged as protocol.h says, and held against the buffers' own sizes. */
#include "base/state.h"
#include "checks/checked/added.h"
#include "checks/checked/upload.h"
#include "evidence/copy_records.h"
#include "heap/mapped.h"
#include "heap/marks.h"
#include "heap_world.h"
#include "rewrite/tensor_map.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { BUFFERS = 6, NEAR = 8, SKIPPED = 77 };
static const uint64_t sizes[BUFFERS] = {1, 100, 256, 4097, 2 * MIB, 3 * MIB + 6};
static const struct zone *units;

struct scene {
    uint64_t arguments[BUFFERS];
    struct allocation *buffers[BUFFERS];
    struct operation launch;
    struct copy copy;
    struct {
        struct copy_header header;
        struct copy_bounds bounds[BUFFERS];
        uint64_t rest[256];
    } added;
};

/* The kernel reads from 4 bytes before each pointer's register to 8 bytes beyond it. */
static void begin(struct scene *scene)
{
    *scene = (struct scene){.launch = {.arguments = (unsigned char *)scene->arguments,
                                       .argument_bytes = sizeof scene->arguments,
                                       .buffers = scene->buffers,
                                       .buffer_count = BUFFERS},
                            .copy.facts = {.zone_limit = 2 * BUFFERS,
                                           .pointer_count = BUFFERS,
                                           .guess_count = BUFFERS,
                                           .pointers_used = (1 << BUFFERS) - 1,
                                           .uses_only_pointers = true}};
    for (unsigned i = 0; i < BUFFERS; i++) {
        CUdeviceptr address;
        OK(cuMemAlloc_v2(&address, sizes[i]));
        scene->arguments[i] = address;
        scene->copy.facts.pointers[i].offset = i * sizeof address;
        scene->copy.facts.guesses[i] = (struct rewrite_guess){1 << i, -4, 8};
        state_hold(true);
        scene->buffers[i] = heap_find(address);
        state_hold(false);
    }
}

static bool describe(struct scene *scene)
{
    bool is_whole = INSIDE(added_describe(&scene->added, &scene->copy, &scene->launch, ZONES_NOW));
    return is_whole;
}

static const struct copy_map *map_of(const struct scene *scene)
{
    return (const struct copy_map *)scene->added.rest;
}

static bool allows(const struct copy_map *map, uint64_t address)
{
    assert_true(map->count % 2 && !map->edges[0] && map->edges[map->count] == UINT64_MAX);
    uint64_t at = 0;
    for (uint64_t i = 1; i < map->count; i++) {
        assert_true(map->edges[i - 1] < map->edges[i]);
        at = map->edges[i] <= address ? i : at;
    }
    struct zone mapped = units[ACCESS_UNIT(address)];
    return at % 2 && (map->edges[at] % 2 == 0 || (mapped.begin <= address && address < mapped.end));
}

static void assert_exact(const struct copy_map *map, const struct scene *scene)
{
    for (unsigned i = 0; i < BUFFERS; i++) {
        uint64_t start = scene->arguments[i];
        for (int64_t step = -NEAR; step < NEAR; step++) {
            assert_int_equal(allows(map, start + step), (uint64_t)step < sizes[i]);
            assert_int_equal(allows(map, start + sizes[i] + step), sizes[i] + step < sizes[i]);
        }
    }
    assert_false(allows(map, 0));
    assert_false(allows(map, UINT64_MAX - 1));
    assert_true(allows(map, (uintptr_t)scene)); /* memory that is not known goes ahead */
}

/* The quick check compares the low words only, if the high word is that of `first`. */
static bool is_empty(struct copy_bounds bounds)
{
    return bounds.first > bounds.last && (uint32_t)bounds.first > (uint32_t)bounds.last;
}

TEST(maps_and_bounds_are_exact_to_the_byte)
{
    struct scene scene;
    begin(&scene);
    scene.arguments[3] += 16;
    assert_true(describe(&scene));
    scene.arguments[3] -= 16;
    assert_exact(map_of(&scene), &scene);
    assert_true(is_empty(scene.added.bounds[0]));
    for (unsigned i = 1; i < BUFFERS; i++) {
        assert_int_equal(scene.added.bounds[i].first, scene.arguments[i] + 4);
        assert_int_equal(scene.added.bounds[i].last, scene.arguments[i] + sizes[i] - 8);
    }
}

TEST(a_null_pointer_and_a_freed_buffer_allow_nothing)
{
    struct scene scene;
    begin(&scene);
    scene.arguments[1] = 0;
    OK(cuMemFree_v2(scene.arguments[2]));
    assert_true(describe(&scene));
    for (unsigned i = 1; i < BUFFERS; i++) {
        bool is_live = i > 2;
        assert_int_equal(is_empty(scene.added.bounds[i]), !is_live);
        assert_int_equal(allows(map_of(&scene), scene.arguments[i]), is_live);
        assert_int_equal(allows(map_of(&scene), scene.arguments[i] + sizes[i] - 1), is_live);
    }
}

TEST(a_full_map_forbids_no_buffer_and_stays_in_its_room)
{
    struct scene scene;
    begin(&scene);
    for (uint32_t room = 0; room < BUFFERS; room++) {
        scene.copy.facts.zone_limit = room;
        assert_false(describe(&scene));
        assert_int_equal(scene.added.rest[copy_map_bytes(room) / sizeof(uint64_t)], 0);
        for (unsigned i = 0; i < BUFFERS; i++) {
            assert_true(allows(map_of(&scene), scene.arguments[i]));
            assert_true(allows(map_of(&scene), scene.arguments[i] + sizes[i] - 1));
        }
    }
}

TEST(a_large_map_has_the_buffers_that_are_no_arguments)
{
    struct scene scene;
    struct large_map large = {0};
    begin(&scene);
    scene.launch.buffer_count = 1;
    state_hold(true);
    large_map_fill(&large, &scene.copy, &scene.launch, ZONES_NOW, world.device);
    state_hold(false);
    assert_exact(large.map, &scene);
    large_map_release(&large);
}

TEST(a_large_map_that_is_used_again_equals_a_new_one)
{
    struct scene scene;
    struct large_map used = {0};
    CUdeviceptr others[40] = {0};
    unsigned seed = 1;
    begin(&scene);
    for (unsigned round = 0; round < 300; round++) {
        CUdeviceptr *other = &others[round < LENGTH(others) ? round : rand_r(&seed) % 10U * 4];
        if (*other)
            OK(cuMemFree_v2(*other));
        OK(cuMemAlloc_v2(other, 1 + rand_r(&seed) % 5000));
        const struct device *device = round % 50 == 49 ? NULL : world.device;
        struct large_map fresh = {0};
        INSIDE(large_map_fill(&used, &scene.copy, &scene.launch, ZONES_NOW, device));
        INSIDE(large_map_fill(&fresh, &scene.copy, &scene.launch, ZONES_NOW, device));
        assert_int_equal(used.map->count, fresh.map->count);
        assert_memory_equal(used.map->edges, fresh.map->edges, used.map->count * sizeof(uint64_t));
        large_map_release(&fresh);
    }
    large_map_release(&used);
}

TEST(a_buffer_may_begin_where_a_unit_of_its_slot_does)
{
    struct scene scene;
    begin(&scene);
    struct allocation *buffer = scene.buffers[BUFFERS - 1];
    struct record_allocation facts = buffer->facts;
    uint64_t border =
        facts.territory + ACCESS_UNIT_BYTES; /* as in a block that is twice its size */
    if (facts.protection != PROTECTION_GUARD)
        skip();
    assert_in_range(border, facts.address, facts.address + facts.size - 1);
    buffer->facts.address = scene.arguments[BUFFERS - 1] = border;
    buffer->facts.size = 64;
    assert_true(describe(&scene));
    buffer->facts = facts;
    assert_false(allows(map_of(&scene), border - 1));
    assert_true(allows(map_of(&scene), border));
}

TEST(a_descriptor_is_in_doubt_if_it_leaves_its_buffer)
{
    struct scene scene;
    begin(&scene);
    struct tensor_map map = {scene.arguments[3], 1 << TENSOR_MAP_RANK_AT, .strides = {4},
                             .last = {63, 63}};
    scene.launch.arguments = (unsigned char *)&map;
    scene.launch.argument_bytes = sizeof map;
    scene.copy.facts.has_descriptors = true;
    describe(&scene);
    assert_false(scene.added.header.doubts_descriptors);
    map.last[0] += 2;
    describe(&scene);
    assert_true(scene.added.header.doubts_descriptors);
    map.last[0]--;
    describe(&scene);
    assert_false(scene.added.header.doubts_descriptors);
    OK(cuMemFree_v2(map.base));
    describe(&scene);
    assert_true(scene.added.header.doubts_descriptors);
}

enum { MARKED = 3, CELL = 16, CELLS = 256 }; /* of that buffer's 4,097 bytes */

/* Sets a random range's stack in the model too. A stack of 0 lifts the mark. */
static void mark_at_random(const struct scene *scene, uint32_t stacks[CELLS], unsigned *seed)
{
    unsigned first = rand_r(seed) % CELLS, count = 1 + rand_r(seed) % least(CELLS - first, 12);
    uint32_t stack = rand_r(seed) % 4 / 2 * (1 + rand_r(seed) % 2);
    uint64_t begin = scene->arguments[MARKED] + first * CELL;
    STATE_ENTER;
    marks_set(scene->buffers[MARKED], (struct mark){begin, begin + count * CELL, stack}, stack);
    while (count--)
        stacks[first + count] = stack;
}

static uint32_t stack_at(const struct scene *scene, unsigned cell, uint64_t launch)
{
    struct mark mark;
    uint64_t address = scene->arguments[MARKED] + cell * CELL + cell % CELL;
    return marks_find(scene->buffers[MARKED], address, 1, launch, &mark) ? mark.stack : 0;
}

TEST(marks_are_in_the_map_and_known_for_earlier_launches)
{
    struct scene scene;
    struct large_map large = {0};
    uint32_t stacks[CELLS] = {0}, before[CELLS];
    begin(&scene);
    for (unsigned seed = 1, round = 0; round < 100; round++) {
        memcpy(before, stacks, sizeof stacks);
        world_launch(KERNEL_LINGER, world.streams[0], 0, 0, 0);
        for (int i = 0; i < 5; i++)
            mark_at_random(&scene, stacks, &seed);
        assert_false(describe(&scene));
        assert_true(is_empty(scene.added.bounds[MARKED]));
        assert_false(is_empty(scene.added.bounds[MARKED + 1]));
        INSIDE(large_map_fill(&large, &scene.copy, &scene.launch, ZONES_NOW, NULL));
        size_t runs = 0;
        for (unsigned cell = 0; cell < CELLS; cell++) {
            uint64_t address = scene.arguments[MARKED] + cell * CELL;
            assert_int_equal(allows(large.map, address), !stacks[cell]);
            assert_int_equal(allows(large.map, address + CELL - 1), !stacks[cell]);
            assert_int_equal(stack_at(&scene, cell, UINT64_MAX), stacks[cell]);
            if (before[cell])
                assert_int_equal(stack_at(&scene, cell, state.clock), before[cell]);
            runs += stacks[cell] && (!cell || stacks[cell] != stacks[cell - 1]);
        }
        assert_int_equal(scene.buffers[MARKED]->marks->count, runs);
    }
    large_map_release(&large);
    OK(cuMemFree_v2(scene.arguments[MARKED]));
    assert_null(marks_all());
}

TEST(a_nodes_map_is_replaced_where_it_lies)
{
    enum { WORDS = 10000 };
    static uint64_t words[4 * WORDS], read_back[WORDS];
    struct large_map large = {.map = (struct copy_map *)words, .bytes = sizeof read_back};
    struct stream *stream = INSIDE(stream_get(CU_STREAM_LEGACY, false));
    struct upload *kept;
    uint64_t address = INSIDE(upload_for_graph(&kept, stream->context, &large));
    words[WORDS - 1] = 7;
    assert_true(INSIDE(upload_again(kept, stream, &large)));
    OK(driver.cuMemcpyDtoH_v2(read_back, address, sizeof read_back));
    assert_memory_equal(read_back, words, sizeof read_back);
    large.bytes = sizeof words;
    assert_false(INSIDE(upload_again(kept, stream, &large)));
    STATE_ENTER;
    upload_retire(&kept, (struct fence){0});
}

static uint64_t upload(struct stream *stream, uint64_t word)
{
    STATE_ENTER;
    uint64_t words[] = {1, word};
    return upload_for_stream(
        stream, &(struct large_map){.map = (struct copy_map *)words, .bytes = sizeof words});
}

TEST(a_map_stays_until_its_launches_have_finished)
{
    struct stream *stream = INSIDE(stream_get(CU_STREAM_LEGACY, false));
    uint64_t first = upload(stream, 7), words[2];
    assert_int_not_equal(first, 0);
    assert_int_equal(upload(stream, 7), first);
    assert_int_not_equal(upload(stream, 8), first);
    OK(driver.cuMemcpyDtoH_v2(words, first, sizeof words));
    assert_int_equal(words[1], 7);

    INSIDE(stream_mark(stream));
    OK(driver.cuStreamSynchronize(CU_STREAM_LEGACY));
    assert_int_equal(upload(stream, 9), first);
}

TEST(lost_records_of_copies_leave_the_check_incomplete)
{
    STATE_ENTER;
    struct copy_mailbox *mailbox = (void *)copy_records_post(context_current()).mailbox;
    for (uint32_t i = 0; i < 2; i++) {
        uint32_t number = 1 + i + i * COPY_RECORDS;
        mailbox->records[i] =
            (struct copy_record){.number = number, .number_again = number, .number_last = number};
        copy_records_explain(NULL);
        assert_int_equal(journal_is_incomplete(), i);
    }
}

int main(__attribute__((unused)) int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_and_bounds_are_exact_to_the_byte),
        cmocka_unit_test(a_null_pointer_and_a_freed_buffer_allow_nothing),
        cmocka_unit_test(a_full_map_forbids_no_buffer_and_stays_in_its_room),
        cmocka_unit_test(a_large_map_has_the_buffers_that_are_no_arguments),
        cmocka_unit_test(a_large_map_that_is_used_again_equals_a_new_one),
        cmocka_unit_test(a_buffer_may_begin_where_a_unit_of_its_slot_does),
        cmocka_unit_test(a_descriptor_is_in_doubt_if_it_leaves_its_buffer),
        cmocka_unit_test(a_map_stays_until_its_launches_have_finished),
        cmocka_unit_test(marks_are_in_the_map_and_known_for_earlier_launches),
        cmocka_unit_test(a_nodes_map_is_replaced_where_it_lies),
        cmocka_unit_test(lost_records_of_copies_leave_the_check_incomplete),
    };
    void *shared = mmap(NULL, MIB, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (mremap(shared, 0, MIB, MREMAP_MAYMOVE) == MAP_FAILED && getenv("QEMU_PAGESIZE")) {
        puts("skipped: qemu-user cannot map memory a second time with mremap");
        return SKIPPED;
    }
    world_start(arguments + 1);
    void *view =
        mmap(NULL, ACCESS_UNITS * sizeof *units, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    state_hold(true);
    mapped_show_at(view);
    state_hold(false);
    units = view;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    world_stop();
    return failed;
}
