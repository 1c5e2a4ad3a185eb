/* Which addresses of the arena are mapped, as a table that checked copies read. */
#include "heap/mapped.h"

#include "access.h"
#include "base/fatal.h"

#include <sys/mman.h>

#define TABLE_BYTES (ACCESS_UNITS * sizeof(struct zone))

static struct zone arena;

/* Shared, so that each context can pin a view of its own. */
static struct zone *table(void)
{
    static struct zone *units;
    if (units)
        return units;
    units = mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (units == MAP_FAILED)
        fatal("out of host memory");
    madvise(units, TABLE_BYTES, MADV_DONTFORK);
    return units;
}

void mapped_set_arena(uint64_t start, uint64_t size)
{
    arena = (struct zone){start, start + size};
}

struct zone mapped_arena(void)
{
    return arena;
}

void mapped_note(uint64_t start, uint64_t span, uint64_t base, uint64_t bytes)
{
    for (uint64_t at = start; at < start + span; at += ACCESS_UNIT_BYTES)
        table()[ACCESS_UNIT(at)] = (struct zone){base, base + bytes};
}

void mapped_show_at(void *address)
{
    if (mremap(table(), 0, TABLE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, address) == MAP_FAILED)
        fatal("out of host memory");
}
