/* Each kind and each hint from built records, beside a twin that does not give it. */
#include "diagnose_scene.h"

#define START (FIRST_END - MIB)
#define FILL "_Z4fillPiS_l" /* fill(int*, int*, long) */

static struct scene_launch *canary(uint64_t size, int64_t offset, uint64_t length,
                                   const char *kernel, uint32_t threads)
{
    scene_start(INCIDENT_CANARY, START + offset, length);
    struct scene_launch *launch = scene_launch(kernel, scene_buffer(START, size)->address, 0, 0);
    launch->raw.grid[0] = 1;
    launch->raw.block[0] = threads;
    return launch;
}

static struct record_allocation *fault(uint64_t address, uint64_t size)
{
    scene_fault(address, ACCESS_READ);
    scene_launch(FILL, START, 1, 1);
    return scene_buffer(START, size);
}

static void free_at(struct record_allocation *buffer, uint64_t clock)
{
    buffer->state = ALLOCATION_FREED;
    buffer->died = clock;
}

TEST(a_canary_is_an_exact_write)
{
    canary(252, 252, 4, FILL, 64);
    free_at(&scene.buffers[0], 10);
    EXPECT_KIND("out-of-bounds");
    EXPECT("summary", "4 bytes written directly after a 252-byte buffer, passed as argument 0");
    EXPECT("access", "write");
    EXPECT("offset", "252");
    EXPECT("distance", "0");
    EXPECT("precision", "byte");
    EXPECT("fatal", "false");
    EXPECT("kernel.name", "fill(int*, int*, long)");
    EXPECT("allocation.state", "live");
    EXPECT("allocation.free_stack", "null");
    EXPECT_PART("hints", "--thorough or --align=4");

    scene.launch_count = 0;
    EXPECT_KIND("out-of-bounds");
    EXPECT("kernel", "null");
    EXPECT_PART("notes", "no launch");
}

TEST(index_minus_one)
{
    canary(256, -4, 4, FILL, 64);
    EXPECT_KIND("out-of-bounds");
    EXPECT("offset", "-4");
    EXPECT("side", "before");
    EXPECT_PART("hints", "index -1");
    EXPECT_PART("hints", "--guard=front");
    canary(256, -2, 2, "untyped", 64);
    scene_diagnose();
    EXPECT_PART("hints", "index -1");

    canary(256, -8, 8, FILL, 64);
    scene_diagnose();
    EXPECT_NO_PART("hints", "index -1");
    canary(256, -8, 4, "untyped", 64);
    scene_diagnose();
    EXPECT_NO_PART("hints", "index -1");
}

TEST(more_threads_than_elements)
{
    canary(1200, 1200, 80, "_Z4moveP6float3", 300);
    scene_diagnose();
    EXPECT_PART("hints", "more threads (300) than the buffer has elements (100 of 12 bytes)");
    canary(252, 252, 4, "untyped", 64);
    scene_diagnose();
    EXPECT_PART("hints", "more threads (64) than the buffer has elements (63 of 4 bytes)");

    canary(252, 252, 4, FILL, 63);
    scene_diagnose();
    EXPECT_NO_PART("hints", "more threads");
    canary(252, 252, 4, "untyped", 63);
    scene_diagnose();
    EXPECT_NO_PART("hints", "more threads");
}

TEST(a_bad_index_is_not_a_surplus_thread)
{
    canary(4, 4, 252, FILL, 64);
    scene_diagnose();
    EXPECT_NO_PART("hints", "more threads");
    canary(40, 80, 4, FILL, 64);
    scene_diagnose();
    EXPECT_NO_PART("hints", "more threads");
    canary(40, 40, 4, FILL, 64);
    scene_diagnose();
    EXPECT_NO_PART("hints", "more threads");
    fault(START + 4096, 4096);
    scene_diagnose();
    EXPECT_NO_PART("hints", "more threads");
    fault(FIRST_END, MIB);
    scene_diagnose();
    EXPECT_PART("hints", "more threads (262,400)");

    for (uint32_t thread = 10; thread < 12; thread++) {
        scene_start(INCIDENT_ACCESS, START + 40, 4);
        scene_launch(FILL, scene_buffer(START, 40)->address, 0, 0);
        struct record_site site = {.thread = {thread}};
        scene_item(&scene.extra, RECORD_SITE, &site, sizeof site, TEXTS(FILL));
        scene_diagnose();
        assert_int_equal(strstr(scene_value("hints"), "more threads") != NULL, thread == 10);
    }
}

static void in_kernel(uint32_t flags, uint64_t address, uint64_t length)
{
    scene_start(INCIDENT_ACCESS, address, length);
    scene.incident.flags |= flags;
    scene.incident.access = ACCESS_READ;
    scene.incident.allocation = scene_buffer(START, 40)->id;
    scene_launch(FILL, START, 0, 0);
    struct record_site site = {.offset = 32};
    scene_item(&scene.extra, RECORD_SITE, &site, sizeof site, TEXTS(FILL));
}

static void add_other_thread(void)
{
    struct record_site site = {.offset = 64, .thread = {7}};
    scene_item(&scene.extra, RECORD_OTHER_SITE, &site, sizeof site, "", 0);
}

TEST(a_race_within_a_kernel)
{
    in_kernel(INCIDENT_DATA_RACE, START + 8, 4);
    EXPECT_KIND("data-race");
    EXPECT("summary", "4 bytes read at offset 8 of a 40-byte buffer, while something else was "
                      "writing there, passed as argument 0");
    EXPECT("other", "null");
    add_other_thread();
    scene_diagnose();
    EXPECT("other.access", "write");
    EXPECT("other.site.offset", "64");
    EXPECT("other.site.thread", "[7,0,0]");
}

TEST(a_misused_barrier)
{
    in_kernel(INCIDENT_WRONG_MASK, 0, 0);
    scene.incident.limit = 0xffff;
    EXPECT_KIND("barrier-misuse");
    EXPECT_PART("summary", "mask 0x0000ffff");
    EXPECT("access", "null");
    EXPECT("address", "null");
    EXPECT("limit", "null");
    in_kernel(INCIDENT_SPLIT_BARRIER, 0, 0);
    add_other_thread();
    EXPECT_KIND("barrier-misuse");
    EXPECT("other.access", "null");
    EXPECT("other.site.offset", "64");
}

TEST(errors_in_a_kernels_own_malloc)
{
    in_kernel(INCIDENT_DEVICE_HEAP, START + 40, 4);
    scene.buffers[0].kind = ALLOCATION_DEVICE_HEAP;
    EXPECT_KIND("out-of-bounds");
    EXPECT("summary", "4 bytes read directly after a 40-byte buffer from a kernel's malloc");
    EXPECT("allocation.kind", "device-heap");
    in_kernel(INCIDENT_DEVICE_HEAP, START + 16, 0);
    EXPECT_KIND("invalid-free");
    in_kernel(INCIDENT_DEVICE_HEAP | INCIDENT_WAS_FREED, START, 4);
    EXPECT_KIND("use-after-free");
    scene.incident.length = scene.incident.allocation = 0;
    EXPECT_KIND("double-free");
    EXPECT_PART("summary", "had already been freed");
}

TEST(an_offset_that_wraps_below_zero)
{
    uint64_t start = 1024 * GIB;
    scene_start(INCIDENT_ACCESS, start - UINT64_C(8000000000000), 8);
    scene.incident.access = ACCESS_READ;
    scene_launch(FILL, scene_buffer(start, 56)->address, 1, 1);
    EXPECT_KIND("out-of-bounds");
    EXPECT("summary", "8 bytes read, starting 8,000,000,000,000 bytes before a 56-byte buffer, "
                      "passed as argument 0");
    EXPECT("offset", "-8000000000000");
    EXPECT("side", "before");

    scene.incident.address = UINT64_C(0xdeadbeefdeadbee0);
    EXPECT_KIND("wild-pointer");
}

TEST(an_access_that_hangs_over_the_end)
{
    scene_start(INCIDENT_ACCESS, START + 48, 4);
    scene.incident.access = ACCESS_READ;
    scene_launch(FILL, scene_buffer(START, 50)->address, 1, 1);
    EXPECT_KIND("out-of-bounds");
    EXPECT("summary", "4 bytes read at offset 48 of a 50-byte buffer, 2 bytes past its end, passed "
                      "as argument 0");
    scene.buffers[0].size = 48;
    scene_diagnose();
    EXPECT_PART("summary", "4 bytes read directly after a 48-byte buffer");
}

TEST(a_32_bit_wrap)
{
    fault(START - 2 * GIB + 100, 3 * GIB);
    EXPECT_KIND("out-of-bounds");
    EXPECT_PART("hints", "signed 32-bit byte offset");
    fault(START - 8 * GIB, 9 * GIB);
    scene_diagnose();
    EXPECT_PART("hints", "signed 32-bit index");
    fault(START + 16 * GIB - 4, MIB);
    scene_diagnose();
    EXPECT_PART("hints", "treated as unsigned");

    fault(START - 2 * GIB + 100, GIB);
    EXPECT_KIND("out-of-bounds");
    EXPECT("hints", "[]");
    fault(START + 15 * GIB, MIB);
    scene_diagnose();
    EXPECT("hints", "[]");
}

TEST(a_fault_with_no_dump_has_a_page)
{
    fault(FIRST_END, MIB);
    scene.incident.flags |= INCIDENT_DUMP_CUPTI;
    EXPECT_KIND("out-of-bounds");
    EXPECT("precision", "page");
    EXPECT("offset", "1048576");
    EXPECT("size", "null");
    EXPECT("fatal", "true");
    EXPECT("error", "700");
    EXPECT_PART("notes", "--watch=shim");
}

TEST(a_fault_page_is_as_large_as_the_hosts)
{
    fault(START - (64 << 10), MIB);
    scene_diagnose();
    EXPECT_PART("summary", "in the 4 KiB page that starts 65,536 bytes before");
    scene.incident.page_bits = 16;
    scene_diagnose();
    EXPECT_PART("summary", "in the 64 KiB page directly before");

    /* The buffer is at the far end of the page. */
    scene_fault(FIRST_END - (64 << 10), ACCESS_WRITE);
    scene.incident.page_bits = 16;
    scene_launch(FILL, FIRST_END - 256, 1, 1);
    free_at(scene_buffer(FIRST_END - 256, 100), 9);
    EXPECT_KIND("use-after-free");
    EXPECT("offset", "0");
}

TEST(use_after_free)
{
    scene_fault(FIRST_END - 1, ACCESS_WRITE);
    scene_launch(FILL, FIRST_END - 256, 1, 1);
    free_at(scene_buffer(FIRST_END - 256, 100), 9);
    EXPECT_KIND("use-after-free");
    EXPECT("offset", "0");
    EXPECT("allocation.state", "freed");
    EXPECT("allocation.free_stack", "[]");
    EXPECT("hints", "[]");

    scene.launches[0].raw.node = 3;
    scene.buffers[0].state = ALLOCATION_RESET;
    EXPECT_KIND("use-after-free");
    EXPECT("allocation.state", "reset");
    EXPECT("kernel.graph.node", "3");
    EXPECT_PART("hints", "A graph keeps");

    scene.buffers[0].died = 10;
    EXPECT_KIND("use-after-free");
    EXPECT_PART("hints", "did not wait");

    scene.incident.address = FIRST_END;
    EXPECT_KIND("out-of-bounds");
    EXPECT("allocation.state", "live");
}

TEST(wrong_device)
{
    struct record_allocation *buffer = fault(START, MIB);
    buffer->device = 1;
    EXPECT_KIND("wrong-device");
    EXPECT_PART("summary", "on device 1, from device 0");

    buffer->peers = 1;
    EXPECT_KIND("kernel-fault");
}

TEST(null_pointer_after_a_failed_allocation)
{
    fault(40000, MIB);
    scene.launches[0].words[1] = 0;
    EXPECT_KIND("null-pointer");
    EXPECT("allocation", "null");
    EXPECT_PART("summary", "argument 1");
    EXPECT("hints", "[]");

    scene.incident.failed_size = 100 * GIB;
    scene.incident.failed_clock = 9;
    scene_diagnose();
    EXPECT_PART("hints", "An allocation failed just before this (107,374,182,400 bytes)");

    scene.launches[0].raw.id = 5000;
    scene_diagnose();
    EXPECT("hints", "[]");
}

TEST(host_and_wild_pointers)
{
    fault(START + 64 * GIB + 16, MIB);
    scene.launches[0].words[1] = START + 64 * GIB + 16;
    EXPECT_KIND("wild-pointer");
    EXPECT_PART("summary", "argument 1");
    scene.incident.flags |= INCIDENT_HOST_ADDRESS;
    EXPECT_KIND("host-pointer");
    EXPECT_PART("summary", "argument 1");

    fault(0x123456789000, MIB);
    EXPECT_KIND("wild-pointer");
    fault(START + 64 * GIB, MIB);
    EXPECT_KIND("out-of-bounds");
}

TEST(with_no_page_the_error_code_is_the_evidence)
{
    fault(0, MIB);
    scene.incident.flags = INCIDENT_NO_FAULT_QUEUE;
    scene.incident.access = ACCESS_UNKNOWN;
    EXPECT_KIND("kernel-fault");
    EXPECT("address", "null");
    EXPECT("kernel.mangled", FILL);
    EXPECT("arguments.0.size", "1048576");
    EXPECT_PART("notes", "fault queue");

    scene.incident.error = 716;
    EXPECT_KIND("misaligned");
    scene.incident.error = 710;
    EXPECT_KIND("device-assert");
}

TEST(refused_copies)
{
    scene_start(INCIDENT_COPY, START + 8, 1000);
    scene.incident.access = ACCESS_WRITE;
    struct record_allocation *buffer = scene_buffer(START, 800);
    EXPECT_KIND("out-of-bounds");
    EXPECT("summary",
           "1,000 bytes written at offset 8 of an 800-byte buffer, 208 bytes past its end");
    EXPECT("offset", "800");
    EXPECT("kernel", "null");
    EXPECT("api", "cuCall");
    EXPECT("notes", "[]");

    free_at(buffer, 0);
    EXPECT_KIND("use-after-free");
    EXPECT("offset", "8");

    scene_start(INCIDENT_COPY, 0, 4);
    EXPECT_KIND("null-pointer");
    scene.incident.address = START;
    EXPECT_KIND("wild-pointer");
    scene.incident.flags = INCIDENT_HOST_ADDRESS;
    EXPECT_KIND("host-pointer");
}

TEST(refused_frees)
{
    scene_start(INCIDENT_FREE, START, 0);
    EXPECT_KIND("invalid-free");
    EXPECT("access", "null");
    struct record_allocation *buffer = scene_buffer(START, 400);
    scene.incident.flags = INCIDENT_WRONG_FREE_CALL;
    EXPECT_KIND("invalid-free");
    EXPECT_PART("summary", "does not free memory of its kind");

    free_at(buffer, 0);
    EXPECT_KIND("double-free");
    EXPECT("allocation.state", "freed");

    scene.incident.address += 16;
    EXPECT_KIND("invalid-free");
    EXPECT("summary", "the pointer is 16 bytes into a 400-byte buffer");
}

TEST(thorough_accesses)
{
    scene_start(INCIDENT_ACCESS, START + 4000, 8);
    scene.incident.count = 7;
    scene_launch(FILL, scene_buffer(START, 4004)->address, 0, 0);
    EXPECT_KIND("out-of-bounds");
    EXPECT("offset", "4004");
    EXPECT("count", "7");

    scene.incident.address = scene.incident.limit = 240;
    scene.incident.space = SPACE_SHARED;
    EXPECT_KIND("shared-out-of-bounds");
    EXPECT("limit", "240");
    scene.incident.space = SPACE_LOCAL;
    EXPECT_KIND("local-out-of-bounds");
}

static void thorough_access(uint64_t address, int error)
{
    scene_start(INCIDENT_ACCESS, address, 4);
    scene.incident.error = error;
    scene_launch(FILL, scene_buffer(START, 4000)->address, 0, 0);
    struct record_site site = {.thread = {5}};
    scene_item(&scene.extra, RECORD_SITE, &site, sizeof site, TEXTS(FILL));
}

TEST(thorough_accesses_that_kill_the_context)
{
    thorough_access(START + 4000, 0);
    EXPECT_KIND("out-of-bounds");
    EXPECT("fatal", "false");

    thorough_access(START + 6, 716);
    EXPECT_KIND("misaligned");
    EXPECT("fatal", "true");
    EXPECT("offset", "6");
    EXPECT("allocation.argument", "0");
    EXPECT("site.thread", "[5,0,0]");
    scene.incident.space = SPACE_SHARED;
    EXPECT_KIND("misaligned");
    EXPECT("allocation", "null");

    thorough_access(START + 64 * GIB, 700);
    scene.incident.flags |= INCIDENT_HOST_ADDRESS;
    EXPECT_KIND("host-pointer");
    EXPECT("fatal", "true");
    EXPECT("site.thread", "[5,0,0]");

    thorough_access(0xfff000, 700);
    scene.incident.flags |= INCIDENT_STACK_OVERFLOW;
    scene.incident.space = SPACE_LOCAL;
    scene.incident.limit = 1024;
    EXPECT_KIND("stack-overflow");
    EXPECT("summary", "a thread ran out of stack; the limit is 1,024 bytes");
    EXPECT("address", "null");
    EXPECT("size", "null");
    EXPECT("site.thread", "[5,0,0]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_canary_is_an_exact_write),
        cmocka_unit_test(index_minus_one),
        cmocka_unit_test(more_threads_than_elements),
        cmocka_unit_test(a_bad_index_is_not_a_surplus_thread),
        cmocka_unit_test(a_race_within_a_kernel),
        cmocka_unit_test(a_misused_barrier),
        cmocka_unit_test(errors_in_a_kernels_own_malloc),
        cmocka_unit_test(an_offset_that_wraps_below_zero),
        cmocka_unit_test(an_access_that_hangs_over_the_end),
        cmocka_unit_test(a_32_bit_wrap),
        cmocka_unit_test(a_fault_with_no_dump_has_a_page),
        cmocka_unit_test(a_fault_page_is_as_large_as_the_hosts),
        cmocka_unit_test(use_after_free),
        cmocka_unit_test(wrong_device),
        cmocka_unit_test(null_pointer_after_a_failed_allocation),
        cmocka_unit_test(host_and_wild_pointers),
        cmocka_unit_test(with_no_page_the_error_code_is_the_evidence),
        cmocka_unit_test(refused_copies),
        cmocka_unit_test(refused_frees),
        cmocka_unit_test(thorough_accesses),
        cmocka_unit_test(thorough_accesses_that_kill_the_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
