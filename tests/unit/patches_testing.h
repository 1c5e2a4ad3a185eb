/* A table that the library's own code fills, for patches that are called on the host. */
#pragma once

#include "heap_testing.h"

#include "heap/bounds.h"
#include "heap/private/slot.h"
#include "sim/sanitizer/patches.h"

#include <stdlib.h>
#include <string.h>

/* Its units wrap round the end of the table. */
#define ARENA ((3 * ACCESS_UNITS - 2) * ACCESS_UNIT_BYTES)
#define BUFFER (ARENA + 3 * ACCESS_UNIT_BYTES + 256 * MIB)
#define ELSEWHERE (UINT64_C(1) << 40)

enum { PC = 0x1230, READ = 1, WRITE = 2, PREFETCH = 8 };
enum { BUFFER_BYTES = 1008, RESERVED = 1024, TILE_BYTES = 240, STACK_TOP = 0xfffc30 };
enum { PATCH_STACK = 0xfffdb0, STACK_BYTES = 1024, CODE_BYTES = 0x100 };

enum { SHADOW_BYTES = 1 << 20 };

static const struct sim_thread thread = {
    .index = {1, 2, 3}, .block = {4, 5, 6}, .block_size = {4, 4, 4}, .grid_size = {8, 8, 8}};
static uint64_t kernel;
static char *copy;
static bool copy_is_stale;

/* As before a launch. */
static void update_copy(void)
{
    static uint64_t version;
    if (copy_is_stale)
        return;
    uint16_t chunks[TABLE_COPY_BATCH];
    for (uint32_t next = 0, count; (count = bounds_changes(version, &next, chunks));) {
        for (uint32_t i = 0; i < count; i++) {
            size_t at = (size_t)chunks[i] * TABLE_COPY_CHUNK_BYTES;
            memcpy(copy + at, (char *)bounds_table + at, TABLE_COPY_CHUNK_BYTES);
        }
    }
    version = bounds_version();
}

static int start(__attribute__((unused)) void **unused)
{
    bounds_start();
    bounds_set_arena(ARENA, 8 * ACCESS_UNIT_BYTES);
    struct slot slot = {.start = ARENA + 3 * ACCESS_UNIT_BYTES, .span = ACCESS_UNIT_BYTES};
    bounds_allow(slot.start, slot.span, BUFFER, BUFFER + BUFFER_BYTES);
    bounds_table->stack_top = STACK_TOP;
    struct access_kernel *last = &bounds_table->kernels[ACCESS_KERNELS - 1];
    *last = (struct access_kernel){RESERVED, 1, 0, TILE_BYTES, STACK_BYTES, CODE_BYTES, PC};
    bounds_mark_changed(last);
    patches_block.stack_pointer = PATCH_STACK;
    copy = aligned_alloc(ACCESS_TABLE_ALIGNMENT,
                         round_up(BOUNDS_BYTES + SHADOW_BYTES, ACCESS_TABLE_ALIGNMENT));
    size_t own_part = offsetof(struct access_table, trails);
    memset(copy, 0x55, own_part);
    memset(copy + own_part, 0, BOUNDS_BYTES - own_part);
    kernel = (uintptr_t) & ((struct access_table *)copy)->kernels[ACCESS_KERNELS - 1] + ACCESS_SEAL;
    patches_set_thread(&thread, 0);
    return 0;
}

/* The one site that the last calls reported; zeroed if there is none. */
static struct access_site take_from(struct access_site *table)
{
    struct access_site found = {0};
    for (size_t i = 0; i < ACCESS_SITES; i++) {
        if (table[i].ready) {
            assert_false(found.ready);
            found = table[i];
        }
    }
    assert_true(bounds_table->has_sites || !found.ready);
    memset(table, 0, sizeof bounds_table->sites);
    return found;
}

static struct access_site take(void)
{
    struct access_site found = take_from(bounds_table->sites);
    bounds_table->has_sites = 0;
    memset(bounds_table->traces, 0, sizeof bounds_table->traces);
    return found;
}

#define SILENT(call) (update_copy(), assert_int_equal(call, 0), assert_false(take().ready))
#define REPORTS(call, in, at, write)                                                               \
    do {                                                                                           \
        update_copy();                                                                             \
        assert_int_equal(call, 0);                                                                 \
        struct access_site site = take();                                                          \
        assert_true(site.ready);                                                                   \
        assert_int_equal(site.space, ACCESS_IN_##in);                                              \
        assert_int_equal(site.address, at);                                                        \
        assert_int_equal(site.is_write, write);                                                    \
    } while (0)
