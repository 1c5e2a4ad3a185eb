/* The buffers as the patches of --thorough see it. */
#include "heap/bounds.h"

#include "base/fatal.h"
#include "record/journal.h"

#include <stddef.h>
#include <sys/mman.h>

enum {
    WAYS = ACCESS_BUCKETS * ACCESS_WAYS,
    CHUNKS = (sizeof(struct access_table) + TABLE_COPY_CHUNK_BYTES - 1) / TABLE_COPY_CHUNK_BYTES,
};

struct access_table *bounds_table;

static LARGE_TABLE uint16_t poisoned_bytes[WAYS];
static LARGE_TABLE uint64_t changed_in[CHUNKS];
static uint64_t version = 1;

/* No field lies across two chunks. */
void bounds_mark_changed(const void *field)
{
    changed_in[((uintptr_t)field - (uintptr_t)bounds_table) / TABLE_COPY_CHUNK_BYTES] = ++version;
}

uint64_t bounds_version(void)
{
    return version;
}

uint32_t bounds_changes(uint64_t since, uint32_t *next, uint16_t chunks[TABLE_COPY_BATCH])
{
    uint32_t count = 0, chunk = *next;
    for (; chunk < CHUNKS && count < TABLE_COPY_BATCH; chunk++) {
        if (changed_in[chunk] > since)
            chunks[count++] = (uint16_t)chunk;
    }
    *next = chunk;
    return count;
}

void bounds_start(void)
{
    _Static_assert(offsetof(struct access_table, units) <= ACCESS_TABLE_ALIGNMENT,
                   "its kernels lead to its start");
    size_t size = BOUNDS_BYTES + ACCESS_TABLE_ALIGNMENT;
    void *memory = map_or_die(size, MAP_PRIVATE);
    madvise(memory, size, MADV_DONTFORK);
    bounds_table = (struct access_table *)round_up((uintptr_t)memory, ACCESS_TABLE_ALIGNMENT);
    bounds_table->original = (uintptr_t)bounds_table;
    /* A new copy holds anything at first. In its poison, that only sends a patch to the original.
     */
    for (size_t i = 0; i <= offsetof(struct access_table, poison) / TABLE_COPY_CHUNK_BYTES; i++)
        changed_in[i] = version;
}

void bounds_set_arena(uint64_t start, uint64_t size)
{
    if (bounds_table) {
        bounds_table->arena_start = start;
        bounds_table->arena_size = size;
        bounds_mark_changed(&bounds_table->arena_size);
    }
}

static struct access_bounds *unit_at(uint64_t address)
{
    uint64_t offset = address - bounds_table->arena_start;
    return offset < bounds_table->arena_size ? &bounds_table->units[ACCESS_UNIT(address)] : NULL;
}

void bounds_allow(uint64_t start, uint64_t span, uint64_t begin, uint64_t end)
{
    for (uint64_t at = 0; bounds_table && at < span; at += ACCESS_UNIT_BYTES) {
        struct access_bounds *unit = unit_at(start + at);
        *unit = (struct access_bounds){begin, end};
        bounds_mark_changed(unit);
    }
}

/* The page's place in the table, or -1. A place whose page has no poison left can be taken over. */
static int way_of(uint64_t page, bool create)
{
    int first = (int)ACCESS_FIRST_WAY(page), spare = -1;
    for (int way = first; way < first + ACCESS_WAYS; way++) {
        if (bounds_table->pages[way] == page)
            return way;
        if (spare < 0 && poisoned_bytes[way] == 0)
            spare = way;
    }
    if (create && spare < 0)
        journal_note(
            "--thorough does not know the exact bounds of some small buffers: there are too many.");
    if (create && spare >= 0) {
        bounds_table->pages[spare] = page;
        bounds_mark_changed(&bounds_table->pages[spare]);
    }
    return create ? spare : -1;
}

static void draw_attention(uint64_t address)
{
    struct access_bounds *unit = unit_at(address);
    if (unit) {
        unit->end |= ACCESS_LOOK_CLOSER;
        bounds_mark_changed(unit);
        return;
    }
    uint64_t start = bounds_table->poison_start, end = start + bounds_table->poison_size;
    uint64_t page = address / ACCESS_PAGE_BYTES * ACCESS_PAGE_BYTES;
    bounds_table->poison_start = end ? least(start, page) : page;
    bounds_table->poison_size = most(end, page + ACCESS_PAGE_BYTES) - bounds_table->poison_start;
    bounds_mark_changed(&bounds_table->poison_size);
}

static void paint(int way, uint64_t begin, uint64_t end, bool poisoned)
{
    for (uint64_t at = begin, stop; at < end; at = stop) {
        stop = least(end, at / 32 * 32 + 32);
        uint32_t *word = &bounds_table->poison[way][at % ACCESS_PAGE_BYTES / 32], before = *word;
        uint32_t bits = (uint32_t)((UINT64_C(1) << (stop - at)) - 1) << at % 32;
        *word = poisoned ? before | bits : before & ~bits;
        poisoned_bytes[way] += __builtin_popcount(*word) - __builtin_popcount(before);
        bounds_mark_changed(word);
    }
}

void bounds_poison(uint64_t address, uint64_t size, bool poisoned)
{
    if (!bounds_table)
        return;
    for (uint64_t at = address, stop; at < address + size; at = stop) {
        uint64_t page = at / ACCESS_PAGE_BYTES;
        stop = least(address + size, (page + 1) * ACCESS_PAGE_BYTES);
        int way = way_of(page, poisoned);
        if (way >= 0)
            paint(way, at, stop, poisoned);
        if (poisoned)
            draw_attention(at);
    }
}

void bounds_add_variable(uint64_t address, uint64_t size)
{
    if (!bounds_table)
        return;
    uint64_t start = bounds_table->variables_start, end = start + bounds_table->variables_size;
    bounds_table->variables_start = end ? least(start, address) : address;
    bounds_table->variables_size = most(end, address + size) - bounds_table->variables_start;
    bounds_mark_changed(&bounds_table->variables_size);
}

void bounds_set_mark(uint32_t index, struct access_bounds range)
{
    struct access_bounds *mark = &bounds_table->marks[index];
    if (mark->begin != range.begin || mark->end != range.end) {
        *mark = range;
        bounds_mark_changed(mark);
    }
    for (uint64_t at = range.begin; at < range.end; at += ACCESS_UNIT_BYTES)
        draw_attention(at);
    draw_attention(range.end - 1);
}
