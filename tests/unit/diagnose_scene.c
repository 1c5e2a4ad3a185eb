/* Builds record files for the diagnosis tests, and checks the findings made from them. */
#include "diagnose_scene.h"

#include <sys/mman.h>
#include <unistd.h>

struct scene scene;
static json_t *finding;

void scene_start(enum incident_type type, uint64_t address, uint64_t length)
{
    scene = (struct scene){
        .incident = {.type = type, .number = 1, .address = address, .length = length, .count = 1},
        .file = "",
    };
}

void scene_fault(uint64_t address, enum incident_access access)
{
    scene_start(INCIDENT_FAULT, address & -UINT64_C(4096), 0);
    scene.incident.flags = INCIDENT_HAS_ADDRESS;
    scene.incident.access = access;
    scene.incident.error = 700;
}

struct record_allocation *scene_buffer(uint64_t address, uint64_t size)
{
    struct record_allocation *buffer = &scene.buffers[scene.buffer_count++];
    *buffer = (struct record_allocation){.id = scene.buffer_count,
                                         .address = address,
                                         .size = size,
                                         .territory = address - 256 * MIB,
                                         .territory_size = size + 512 * MIB,
                                         .kind = ALLOCATION_DEVICE,
                                         .protection = PROTECTION_GUARD};
    if (scene.incident.type != INCIDENT_FAULT && scene.incident.type != INCIDENT_ACCESS)
        scene.incident.allocation = 1;
    return buffer;
}

struct scene_launch *scene_launch(const char *name, uint64_t a, uint64_t b, uint64_t c)
{
    struct scene_launch *launch = &scene.launches[scene.launch_count];
    *launch = (struct scene_launch){
        .raw = {.id = 10 + scene.launch_count++,
                .grid = {1025, 1, 1},
                .block = {256, 1, 1},
                .api = "cuLaunchKernel"},
        .name = name,
        .words = {a, b, c},
    };
    return launch;
}

struct scene_launch *scene_dump(const char *dump, const char *kernel, uint64_t page,
                                enum incident_access access)
{
    static char path[4096];
    snprintf(path, sizeof path, DUMPS "%s.dump", dump);
    scene_fault(page, access);
    if (page == 1)
        scene.incident.flags = 0;
    scene.incident.limit = 1024;
    scene.file = path;
    scene_buffer(FIRST_END - MIB, MIB);
    scene_buffer(SECOND_END - MIB, MIB);
    return scene_launch(kernel, FIRST_END - MIB, SECOND_END - MIB, MIB / 4);
}

static void append(struct bytes *bytes, const void *data, size_t size)
{
    assert_true(size <= sizeof bytes->data - bytes->size);
    if (size)
        memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
}

void scene_item(struct bytes *items, enum record_type type, const void *fixed, size_t fixed_size,
                const void *tail, size_t tail_size)
{
    append(items, &(struct record_item){type, fixed_size, tail_size}, sizeof(struct record_item));
    append(items, fixed, fixed_size);
    append(items, tail, tail_size);
}

void scene_header(struct bytes *file)
{
    struct record_header header = {
        .version = RECORD_VERSION, .pid = 4242, .rank = 3, .host = "node", .program = "app"};
    memcpy(header.magic, RECORD_MAGIC, sizeof header.magic);
    *file = (struct bytes){.size = RECORD_HEADER_SIZE};
    memcpy(file->data, &header, sizeof header);
}

static void add_launch(struct bytes *items, const struct scene_launch *launch)
{
    static const struct record_parameter plain[] = {{0, 8}, {8, 8}, {16, 8}};
    static const struct record_parameter nested[] = {{0, 8}, {8, 24}};
    struct record_parameters parameters = {launch->with_struct ? 2 : 3};
    struct bytes tail = {0};
    append(&tail, launch->with_struct ? nested : plain, parameters.count * sizeof *plain);
    append(&tail, launch->words, sizeof launch->words);
    scene_item(items, RECORD_LAUNCH, &launch->raw, sizeof launch->raw, launch->name,
               strlen(launch->name) + 1);
    scene_item(items, RECORD_PARAMETERS, &parameters, sizeof parameters, tail.data, tail.size);
}

void scene_items(struct bytes *items)
{
    struct bytes tail = {0};
    append(&tail, TEXTS("cuCall\0test_it"));
    append(&tail, scene.file, strlen(scene.file) + 1);
    items->size = 0;
    scene_item(items, RECORD_INCIDENT, &scene.incident, sizeof scene.incident, tail.data,
               tail.size);
    for (size_t i = 0; i < scene.launch_count; i++)
        add_launch(items, &scene.launches[i]);
    for (size_t i = 0; i < scene.buffer_count; i++)
        scene_item(items, RECORD_ALLOCATION, &scene.buffers[i], sizeof *scene.buffers, TEXTS(""));
    append(items, scene.extra.data, scene.extra.size);
}

void scene_frame(struct bytes *file, const struct bytes *items)
{
    struct record_frame frame = {RECORD_FRAME_MAGIC, items->size,
                                 record_checksum(items->data, items->size)};
    append(file, &frame, sizeof frame);
    append(file, items->data, items->size);
}

const char *scene_save(int number, const void *data, size_t size)
{
    static int files[2];
    static char paths[2][32];
    if (!files[number])
        files[number] = memfd_create("scene", 0);
    assert_int_equal(pwrite(files[number], data, size, 0), size);
    assert_int_equal(ftruncate(files[number], size), 0);
    snprintf(paths[number], sizeof paths[number], "/proc/self/fd/%d", files[number]);
    return paths[number];
}

struct diagnoser *scene_diagnoser(void)
{
    static struct diagnoser *diagnoser;
    if (!diagnoser)
        diagnoser = diagnose_create();
    return diagnoser;
}

enum diagnose_event_type scene_diagnose(void)
{
    struct bytes file, items;
    scene_header(&file);
    scene_items(&items);
    scene_frame(&file, &items);

    struct diagnose_reader *reader = NULL;
    struct diagnose_event event;
    const char *path = scene_save(0, file.data, file.size);
    assert_int_equal(diagnose_open(scene_diagnoser(), path, &reader, event.problem), DIAGNOSE_OPEN);
    diagnose_next(reader, &event);
    diagnose_close(reader);
    json_decref(finding);
    finding = event.value;
    return event.type;
}

const char *scene_value(const char *path)
{
    static char *text;
    const json_t *value = finding;
    while (*path) {
        size_t length = strcspn(path, ".");
        value = json_is_array(value) ? json_array_get(value, strtoul(path, NULL, 10))
                                     : json_object_getn(value, path, length);
        path += length + (path[length] == '.');
    }
    if (!value || json_is_string(value))
        return value ? json_string_value(value) : "absent";
    free(text);
    return text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
}
