/* uthash's tables, for entries whose key is one field of a plain type. */
#pragma once

#include "base/fatal.h"
#include "base/platform.h"

#include <uthash.h>

/* Our keys are a word or two, and uthash's own function is made for text. */
static inline unsigned hash_bytes(const void *key, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)key + at, least(size - at, sizeof word));
        hash = hash_mix(hash, word);
    }
    return (unsigned)(hash ^ hash >> 32);
}
/* Each entry in a chain is a miss of the processor's cache, and uthash would allow ten. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 4U
#undef HASH_FUNCTION
#define HASH_FUNCTION(key, size, hash) ((hash) = hash_bytes(key, size))

/* The entry with this key, or NULL. */
#define HASH_AT(table, field, value)                                                               \
    ({                                                                                             \
        __typeof__((table)->field) key_at = (value);                                               \
        __typeof__(table) entry_at;                                                                \
        HASH_FIND(hh, table, &key_at, sizeof key_at, entry_at);                                    \
        entry_at;                                                                                  \
    })

/* The same, after adding a zeroed one if there is none. `value` is worked out twice. */
#define HASH_GET(table, field, value)                                                              \
    ({                                                                                             \
        __typeof__(table) entry_got = HASH_AT(table, field, value);                                \
        if (!entry_got) {                                                                          \
            entry_got = calloc_or_die(1, sizeof *entry_got);                                       \
            entry_got->field = (value);                                                            \
            HASH_ADD(hh, table, field, sizeof entry_got->field, entry_got);                        \
        }                                                                                          \
        entry_got;                                                                                 \
    })
