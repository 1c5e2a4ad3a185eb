/* The record reader: growing, torn, damaged, foreign and stored files. */
#include "diagnose_scene.h"

static struct bytes file;
static struct diagnose_reader *reader;
static struct diagnose_event event;

static enum diagnose_status open_path(const char *path)
{
    diagnose_close(reader);
    reader = NULL;
    return diagnose_open(scene_diagnoser(), path, &reader, event.problem);
}

static enum diagnose_status open_part(size_t size)
{
    return open_path(scene_save(0, file.data, size));
}

static enum diagnose_event_type next(void)
{
    json_decref(event.value);
    return diagnose_next(reader, &event);
}

static void add_note(void)
{
    struct bytes items = {0};
    scene_item(&items, RECORD_NOTE, NULL, 0, TEXTS("A note."));
    scene_frame(&file, &items);
}

/* A finding and then a note. Returns the note's offset. */
static size_t make_file(void)
{
    struct bytes items;
    scene_header(&file);
    scene_items(&items);
    scene_frame(&file, &items);
    size_t second = file.size;
    add_note();
    return second;
}

TEST(a_growing_file_is_torn_until_each_frame_is_whole)
{
    scene_start(INCIDENT_FREE, FIRST_END, 0);
    size_t second = make_file();
    assert_int_equal(open_part(RECORD_HEADER_SIZE), DIAGNOSE_OPEN);
    assert_int_equal(next(), DIAGNOSE_END);
    for (size_t size = RECORD_HEADER_SIZE + 1; size <= file.size; size++) {
        scene_save(0, file.data, size);
        assert_int_equal(next(), size == second      ? DIAGNOSE_FINDING
                                 : size == file.size ? DIAGNOSE_NOTE
                                                     : DIAGNOSE_TORN);
    }
    assert_int_equal(next(), DIAGNOSE_END);

    assert_int_equal(open_part(file.size), DIAGNOSE_OPEN);
    diagnose_seek(reader, second);
    assert_int_equal(next(), DIAGNOSE_NOTE);
    assert_string_equal(json_string_value(event.value), "A note.");
    assert_int_equal(event.offset, second);
    assert_int_equal(diagnose_tell(reader), file.size);
}

static void expect_one_frame_lost(const char *reason)
{
    assert_int_equal(open_part(file.size), DIAGNOSE_OPEN);
    assert_int_equal(next(), DIAGNOSE_CORRUPT);
    assert_non_null(strstr(event.problem, reason));
    assert_int_equal(next(), DIAGNOSE_NOTE);
    assert_int_equal(next(), DIAGNOSE_END);
}

TEST(damage_to_any_byte_costs_only_its_frame)
{
    scene_start(INCIDENT_FREE, FIRST_END, 0);
    size_t second = make_file();
    for (size_t at = RECORD_HEADER_SIZE; at < second; at++) {
        file.data[at] ^= 0x40;
        expect_one_frame_lost("byte 4096");
        file.data[at] ^= 0x40;
    }
    file.size = second - 30;
    add_note();
    expect_one_frame_lost("byte 4096");
}

TEST(a_sound_checksum_does_not_excuse_bad_items)
{
    scene_start(INCIDENT_FAULT, 0, 0);
    scene_item(&scene.extra, RECORD_LAUNCH, NULL, 0, "abc", 3);
    make_file();
    expect_one_frame_lost("no end");

    scene_start(INCIDENT_FAULT, 0, 0);
    scene_launch("kernel", 0, 0, 0);
    scene_item(&scene.extra, RECORD_PARAMETERS, &(uint32_t){1}, 4, &(struct record_parameter){0, 8},
               4);
    make_file();
    expect_one_frame_lost("outside its launch");

    scene_start(INCIDENT_TRAIL + 1, 0, 0);
    make_file();
    expect_one_frame_lost("unknown type");
}

TEST(unknown_items_and_fields_are_skipped_and_short_ones_extended)
{
    scene_start(INCIDENT_FAULT, 0, 0);
    uint64_t longer[32] = {77};
    scene_item(&scene.extra, 999, longer, sizeof longer, "abc", 3);
    scene_item(&scene.extra, RECORD_LAUNCH, longer, sizeof longer, TEXTS("long"));
    scene_item(&scene.extra, RECORD_LAUNCH, longer, 8, TEXTS("short"));
    scene_diagnose();
    EXPECT("candidates.0.name", "long");
    EXPECT("candidates.1.launch", "77");
    EXPECT("candidates.1.grid", "null");
}

TEST(headers_are_checked)
{
    scene_header(&file);
    assert_int_equal(open_part(0), DIAGNOSE_NOT_READY);
    assert_int_equal(open_part(100), DIAGNOSE_NOT_READY);
    file.data[offsetof(struct record_header, version)] = RECORD_VERSION + 1;
    assert_int_equal(open_part(file.size), DIAGNOSE_REFUSED);
    assert_non_null(strstr(event.problem, "newer gpuguard"));

    memset(file.data, 0, file.size);
    assert_int_equal(open_part(file.size), DIAGNOSE_NOT_READY);
    assert_int_equal(open_part(file.size + 1), DIAGNOSE_REFUSED);
    assert_int_equal(open_path(FIXTURES "kernels.cu"), DIAGNOSE_REFUSED);
    assert_int_equal(open_path(FIXTURES), DIAGNOSE_REFUSED);
    assert_int_equal(open_path(FIXTURES "missing.rec"), DIAGNOSE_REFUSED);
}

TEST(a_finding_names_its_process)
{
    scene_start(INCIDENT_FREE, FIRST_END, 0);
    scene.incident.time_ns = UINT64_C(86400000000005);
    scene_diagnose();
    EXPECT("time", "1970-01-02T00:00:00.000000005Z");
    EXPECT("pid", "4242");
    EXPECT("rank", "3");
    EXPECT("host", "node");
    EXPECT("test", "test_it");
}

/* Never replace this file: it stands for the runs that users have kept. */
TEST(a_stored_version_1_file_opens)
{
    assert_int_equal(open_path(FIXTURES "version-1.rec"), DIAGNOSE_OPEN);
    assert_int_equal(diagnose_header(reader)->guarded, 412);
    assert_int_equal(diagnose_header(reader)->launches, 1042);
    assert_int_equal(next(), DIAGNOSE_NOTE);
    assert_int_equal(next(), DIAGNOSE_FINDING);
    assert_string_equal(field_text(event.value, "summary"),
                        "4 bytes written directly after a 252-byte buffer, passed as argument 1");
    const json_t *stack = json_object_get(event.value, "stack");
    assert_string_equal(field_text(json_array_get(stack, 0), "file"), "train.py");
    assert_string_equal(field_text(json_array_get(stack, 1), "offset"), "0x1233");
    assert_int_equal(next(), DIAGNOSE_REPEAT);
    assert_int_equal(event.number, 1);
    assert_int_equal(event.count, 9);
    assert_int_equal(next(), DIAGNOSE_END);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_growing_file_is_torn_until_each_frame_is_whole),
        cmocka_unit_test(damage_to_any_byte_costs_only_its_frame),
        cmocka_unit_test(a_sound_checksum_does_not_excuse_bad_items),
        cmocka_unit_test(unknown_items_and_fields_are_skipped_and_short_ones_extended),
        cmocka_unit_test(headers_are_checked),
        cmocka_unit_test(a_finding_names_its_process),
        cmocka_unit_test(a_stored_version_1_file_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
