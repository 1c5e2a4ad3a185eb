/* Builds record files for the diagnosis tests, and checks the findings made from them. */
#pragma once

#include "diagnose/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* Where the buffers of tests/fixtures/make_dump.cu end. */
#define FIRST_END UINT64_C(0x600040000000)
#define SECOND_END UINT64_C(0x600100000000)

enum { SCENE_LIMIT = 40, SCENE_WORDS = 4 };

struct bytes {
    unsigned char data[16384];
    size_t size;
};

struct scene_launch {
    struct record_launch raw;
    const char *name;
    uint64_t words[SCENE_WORDS];
    bool with_struct; /* the words after the first are one argument */
};

/* One incident. Each test starts a new one with scene_start. */
extern struct scene {
    struct record_incident incident;
    const char *file;
    struct scene_launch launches[SCENE_LIMIT];
    struct record_allocation buffers[SCENE_LIMIT];
    size_t launch_count, buffer_count;
    struct bytes extra; /* further items */
} scene;

void scene_start(enum incident_type type, uint64_t address, uint64_t length);

/* A page fault with no dump. */
void scene_fault(uint64_t address, enum incident_access access);

/* A live guarded buffer on device 0, with 256 MiB on each side. The first one added to an incident
 * other than a fault or an access is its subject. */
struct record_allocation *scene_buffer(uint64_t address, uint64_t size);

/* A launch as <<<1025, 256>>>. They are numbered from 10. */
struct scene_launch *scene_launch(const char *name, uint64_t a, uint64_t b, uint64_t c);

/* Starts the incident of a stored dump. A `page` of 1 stands for none. */
struct scene_launch *scene_dump(const char *dump, const char *kernel, uint64_t page,
                                enum incident_access access);

/* `tail` has `tail_size` bytes; TEXTS gives both for NUL-ended strings. */
void scene_item(struct bytes *items, enum record_type type, const void *fixed, size_t fixed_size,
                const void *tail, size_t tail_size);
#define TEXTS(literal) literal, sizeof(literal)

void scene_header(struct bytes *file);
void scene_items(struct bytes *items);
void scene_frame(struct bytes *file, const struct bytes *items);

/* Replaces this process's scratch file of that number, 0 or 1, and returns its path. */
const char *scene_save(int number, const void *data, size_t size);

struct diagnoser *scene_diagnoser(void);

/* Reads the scene back through a record file. The finding stays current until the next call. */
enum diagnose_event_type scene_diagnose(void);

/* A value in the current finding, by a path such as "site.stack.0.line", as compact JSON with
 * strings unquoted; "absent" if there is none. It is valid until the next call. */
const char *scene_value(const char *path);

#define EXPECT(path, expected) assert_string_equal(scene_value(path), expected)
#define EXPECT_PART(path, part)                                                                    \
    assert_string_equal(strstr(scene_value(path), part) ? (part) : scene_value(path), part)
#define EXPECT_NO_PART(path, part) assert_null(strstr(scene_value(path), part))
#define EXPECT_KIND(kind) (scene_diagnose(), EXPECT("kind", kind))

#define TEST(name) static void name(__attribute__((unused)) void **state)
