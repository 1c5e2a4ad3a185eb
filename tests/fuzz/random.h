/* Seeded choices and damage, for the fuzzers. */
#pragma once

#include <stdint.h>
#include <string.h>

static uint64_t random_state;

static inline uint64_t pick(uint64_t bound)
{
    random_state = random_state * 6364136223846793005 + 1442695040888963407;
    return bound ? (random_state >> 24) % bound : 0;
}

static inline void damage(unsigned char *bytes, size_t size)
{
    static const unsigned char extremes[] = {0x00, 0x01, 0x7f, 0x80, 0xff};
    for (uint64_t left = 1 + pick(4); size && left; left--) {
        size_t at = pick(size), length = 1 + pick(8);
        if (pick(2))
            bytes[at] ^= 1 << pick(8);
        else
            memset(bytes + at, extremes[pick(sizeof extremes)], length < size - at ? length : 1);
    }
}
