/* What the heap has learnt about the call stacks that allocate. */
#include "heap/private/sites.h"

#include "base/platform.h"

/* One line of Python can allocate several times, and that is no repeat yet. */
enum { SITES = 1 << 16, FIRST_POWER = 3 };

/* A turn costs two launches that move canaries. One that is over the allowance is put off. */
static struct allowance turns = {.burst = 256, .interval = 5 * MILLISECONDS};

/* 0 until the site's first free, and then one more than its allocations since. */
static uint16_t counts[SITES];

void sites_note_free(uint32_t stack)
{
    if (!counts[stack % SITES])
        counts[stack % SITES] = 1;
}

bool sites_is_short_lived(uint32_t stack)
{
    return counts[stack % SITES] != 0;
}

/* Turns come at 2^k + k. At 2^k, a site that makes two buffers by turns would always give the same.
 */
bool sites_turn_is_due(uint32_t stack)
{
    unsigned count = counts[stack % SITES];
    if (!count)
        return false;
    unsigned power = 31 - (unsigned)__builtin_clz(count);
    bool due = power >= FIRST_POWER && count == (1U << power) + power;
    if (due && !allowance_take(&turns, 1))
        return false;
    counts[stack % SITES] = (uint16_t)(count < UINT16_MAX ? count + 1 : UINT16_MAX / 2);
    return due;
}
